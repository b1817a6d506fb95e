#include "pmu/translate/code/verifier.h"

#include "core/files.h"
#include "pmu/translate/code/body_map.h"

namespace tally::pmu::translate {
namespace {

using Fault = const char*;  // null for none

bool is_gate(NodeKind kind) { return kind == NodeKind::probe || kind == NodeKind::clock; }

// This takes the branch's bytes, which only a module keeps.
std::optional<int64_t> branch_target(const Unit& unit, const Node& body) {
  if (unit.changeable() || unit.source().kind_at(body.last_source()) == PageKind::no_code) return std::nullopt;
  const Decoded branch = decode_by_table(unit.source().seen(body.last_source(), body.last_size()));
  return int64_t{body.source_end()} + branch.displacement;
}

// Where a node's flow must go, as an offset in the unit.
std::optional<int64_t> expected_target(const Unit& unit, NodeId id) {
  const Node& node = unit.graph()[id];
  if (node.kind == NodeKind::taken) return branch_target(unit, unit.graph()[unit.graph().jump_of(id)]);
  if (node.kind != NodeKind::body) return node.source;
  const bool branches = (is_branch(node.op()) || node.op() == Op::transaction) && !node.counts_taken();
  return branches ? branch_target(unit, node) : node.source_end();
}

Fault check_edge(const Unit& unit, NodeId id) {
  const Node& node = unit.graph()[id];
  if ((!node.passes_flow() && !node.is_counter()) || node.successor() == no_node) return nullptr;
  if (node.successor() >= unit.graph().size()) return "its successor does not exist";
  const Node& next = unit.graph()[node.successor()];
  if (!next.passes_flow()) return "its free edge leads to a node that passes no flow";
  const bool is_indirect = node.kind == NodeKind::body && node.op() >= Op::indirect_jump && is_branch(node.op());
  if (is_indirect) return "it is an indirect branch with a free edge";
  return expected_target(unit, id).value_or(next.source) == next.source ? nullptr : "its free edge leads elsewhere";
}

Fault check_body(const Unit& unit, NodeId id) {
  const Graph& graph = unit.graph();
  const Node& body = graph[id];
  const bool has_fall = id + 1 < graph.size() && graph[id + 1].kind == NodeKind::fall;
  if (has_fall != (is_conditional(body.op()) && !body.counts_taken())) return "it lacks a fall counter, or needs none";
  if (has_fall && graph[id + 1].source != body.source_end()) return "its fall counter is for another address";

  const BodyMap map(unit, body);
  BodyMap::Place place;
  while (map.is_plain(place) && place.index < body.instructions()) place = map.after(place);
  const bool adds_up = place.source == body.plain_size() && place.cache == body.plain_cache_size() &&
                       place.index + (body.op() == Op::plain ? 0 : 1) == body.instructions();
  return adds_up ? nullptr : "its instructions do not add up to its size";
}

// A block is [guard, own counter], gates, body, with one source and with flow from each to the next.
Fault check_block_member(const Unit& unit, NodeId id) {
  const Graph& graph = unit.graph();
  const Node& node = graph[id];
  const bool is_guard = node.kind == NodeKind::smc_guard;
  const bool is_member =
      is_guard || node.kind == NodeKind::own_counter || node.kind == NodeKind::body || is_gate(node.kind);
  if (!is_member) return node.starts_block() ? "it starts a block, but is not part of one" : nullptr;

  const NodeKind before = graph[id - 1].kind;
  const bool continues = before == NodeKind::smc_guard || before == NodeKind::own_counter || is_gate(before);
  if (node.starts_block() == continues) return "a block must start after the last one's body, and only there";
  if (is_guard && !unit.changeable()) return "only changeable code has guards";
  if (node.starts_block() && unit.changeable() && !is_guard) {
    const bool follows = before == NodeKind::body || before == NodeKind::fall;
    if (!follows || graph[id - 1].successor() != id) return "nothing leads to it from a guard";
  } else if (node.starts_block() && !node.is_dead() && graph.find_block(node.source) != id) {
    return "its block is not indexed";
  }
  if (node.kind == NodeKind::body) return check_body(unit, id);

  if (id + 1 == graph.size() || graph[id + 1].source != node.source) return "its block has no body";
  if (is_guard) return graph[id + 1].kind == NodeKind::own_counter ? nullptr : "its block has no counter";
  return node.successor() == id + 1 ? nullptr : "its flow does not go on in its block";
}

Fault check_node(const Unit& unit, NodeId id, size_t counters) {
  const Graph& graph = unit.graph();
  const Node& node = graph[id];
  if (node.cache < graph[id - 1].cache || node.cache > unit.arena().code_end()) return "it is out of cache order";
  const bool needs_counter = node.kind == NodeKind::body
                                 ? node.counts_taken()
                                 : node.is_counter() && (node.kind != NodeKind::entry || !unit.changeable());
  if (counters != (needs_counter ? 1U : 0U)) return "it has the wrong number of counters";
  if (node.kind == NodeKind::fall && graph[id - 1].kind != NodeKind::body) return "it follows no jump";
  if (const Fault fault = check_edge(unit, id)) return fault;
  return check_block_member(unit, id);
}

// Each node has one free edge at most, so a walk that meets itself has found a cycle.
NodeId find_free_cycle(const Graph& graph) {
  std::vector<NodeId> walk_of(graph.size(), no_node);
  for (NodeId start = 1; start < graph.size(); ++start) {
    NodeId id = start;
    for (; id != no_node && graph[id].passes_flow() && walk_of[id] == no_node; id = graph[id].successor()) {
      walk_of[id] = start;
    }
    if (id != no_node && walk_of[id] == start) return id;
  }
  return no_node;
}

}  // namespace

bool should_verify() {
#ifdef __SANITIZE_ADDRESS__
  return true;
#else
  static const bool is_asked = environment_value("TALLY_VERIFY").has_value();
  return is_asked;
#endif
}

std::optional<std::string> find_graph_fault(const Unit& unit) {
  const Graph& graph = unit.graph();
  const auto describe = [&](NodeId id, Fault fault) {
    return fmt::format("node {} for {}: {}", id, hex(unit.address_of(graph[id].source)), fault);
  };
  std::vector<uint8_t> counters(graph.size());
  for (const NodeId id : graph.counter_nodes()) {
    ++counters.at(id);
    if (graph[id].kind == NodeKind::taken) ++counters.at(graph.jump_of(id));
  }
  for (NodeId id = 1; id < graph.size(); ++id) {
    if (const Fault fault = check_node(unit, id, counters[id])) return describe(id, fault);
  }
  if (const NodeId id = find_free_cycle(graph); id != no_node) return describe(id, "it is on a cycle with no counter");
  return std::nullopt;
}

}  // namespace tally::pmu::translate
