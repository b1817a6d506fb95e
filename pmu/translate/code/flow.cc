#include "pmu/translate/code/flow.h"

#include <algorithm>
#include <cstring>

namespace tally::pmu::translate {
namespace {

// Passes flow along the free edges in topological order. Its work is in proportion to the code that ran.
class FlowSolver {
 public:
  FlowSolver(const Unit& unit, std::span<FlowSink* const> sinks) : unit_(unit), graph_(unit.graph()), sinks_(sinks) {
    if (states.size() < graph_.size()) states.resize(graph_.size());
  }

  void add_counted(NodeId id, uint64_t times) {
    const Node& counter = graph_[id];
    add_flow(counter.successor(), times);
    if (counter.kind == NodeKind::entry && counter.branch() == BranchKind::call) {
      for (FlowSink* sink : sinks_) sink->called(unit_, counter.source, times);
    }
    if (!counter.counts_an_edge()) return;
    // The jump passes all its flow along its free edge, so what went by the other is taken off again.
    const Node& jump = graph_[graph_.jump_of(id)];
    add_flow(jump.successor(), -times);
    fall_through(jump, counter.kind == NodeKind::fall ? times : -times);
  }

  // In a short process, few counters have moved, and their nodes are not in the CPU's cache. So they are listed with no
  // branch, and fetched together.
  void drain_counters(std::span<uint64_t> counters, std::span<const NodeId> nodes) {
    std::array<uint16_t, CounterPages::counters_per_page> places;  // NOLINT(*-member-init)
    size_t count = 0;
    for (size_t i = 0; i < counters.size(); ++i) {
      places[count] = static_cast<uint16_t>(i);
      count += counters[i] != 0 ? 1 : 0;
    }
    const auto moved = std::span(places).first(count);
    for (const uint16_t i : moved) {
      __builtin_prefetch(&graph_[nodes[i]]);
      __builtin_prefetch(&states[nodes[i]]);
    }
    for (const uint16_t i : moved) add_counted(nodes[i], std::exchange(counters[i], 0));
  }

  void add_correction(NodeId id, unsigned first, uint64_t times) {
    if (graph_[id].is_counter()) return add_counted(id, times);
    if (first == 0) return add_flow(id, times);
    execute(graph_[id], first, times);
    add_flow(graph_[id].successor(), times);
  }

  SoftwareCounts solve() {
    for (NodeId id : sources_) {
      while (id != no_node && states[id].reached && states[id].waiting == 0) {
        const uint64_t flow = std::exchange(states[id], {}).flow;
        const Node& node = graph_[id];
        if (node.kind == NodeKind::body && flow != 0) execute(node, 0, flow);
        if (node.kind == NodeKind::probe && flow != 0) pass_probe(node, flow);
        id = node.successor();
        if (id == no_node) break;
        states[id].flow += flow;
        --states[id].waiting;
      }
    }
    return counts_;
  }

 private:
  struct State {
    uint64_t flow = 0;
    uint32_t waiting = 0;  // predecessors that have yet to pass theirs on
    bool reached = false;
  };

  void add_flow(NodeId id, uint64_t times) {
    if (id == no_node) return;
    states[id].flow += times;
    if (!states[id].reached) sources_.push_back(id);
    while (!std::exchange(states[id].reached, true)) {
      id = graph_[id].successor();
      if (id == no_node) break;
      ++states[id].waiting;
    }
  }

  void execute(const Node& body, unsigned first, uint64_t times) {
    counts_.add(counts_from(body, first), times);
    for (FlowSink* sink : sinks_) sink->executed(unit_, body, first, times);
    if (!is_conditional(body.op()) || first == body.instructions()) return;
    unit_.jumps().note_executed(body.source_end(), times);
    if (body.counts_taken()) fall_through(body, times);
  }

  void fall_through(const Node& jump, uint64_t times) {
    counts_[events::Portable::taken_branches] -= times;
    for (FlowSink* sink : sinks_) sink->fell_through(unit_, jump, times);
    unit_.jumps().note_fell_through(jump.source_end(), times);
  }

  void pass_probe(const Node& probe, uint64_t times) {
    for (FlowSink* sink : sinks_) sink->probed(unit_, probe.source, times);
  }

  // All zero between solutions.
  static thread_local std::vector<State> states;

  const Unit& unit_;
  const Graph& graph_;
  std::span<FlowSink* const> sinks_;
  std::vector<NodeId> sources_;
  SoftwareCounts counts_;
};

thread_local std::vector<FlowSolver::State> FlowSolver::states;

}  // namespace

SoftwareCounts drain_flow(const Unit& unit, const ThreadArea& area, const FlowCorrections& corrections,
                          std::span<FlowSink* const> sinks) {
  FlowSolver solver(unit, sinks);
  std::span<const NodeId> nodes = unit.graph().counter_nodes();
  for (const uint32_t page : unit.graph().counter_pages()) {
    uint64_t* const counters = &area.word(page);
    const size_t used = std::min<size_t>(nodes.size(), CounterPages::counters_per_page);
    // A recording drains at every system call, and few counters have moved since the last.
    static constexpr std::array<uint64_t, CounterPages::counters_per_page> unmoved{};
    const bool has_moved = std::memcmp(counters, unmoved.data(), sizeof unmoved) != 0;
    if (has_moved) solver.drain_counters({counters, used}, nodes);
    nodes = nodes.subspan(used);
  }
  for (const auto& [place, times] : corrections) {
    if (times != 0) solver.add_correction(place.first, place.second, times);
  }
  return solver.solve();
}

}  // namespace tally::pmu::translate
