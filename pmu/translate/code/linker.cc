#include "pmu/translate/code/linker.h"

#include <atomic>

namespace tally::pmu::translate {

void Linker::link(const Request& request) {
  add_missing_way_in(request);
  // Resolving a link can add others, and so can releasing a stub.
  for (size_t resolved = 0, backward = 0, released = 0;;) {
    if (resolved != writer_.links().size()) {
      resolve(Link(writer_.links()[resolved++]), true);
    } else if (backward != backward_.size()) {
      resolve(backward_[backward++], false);
    } else if (released != writer_.claimed_stubs().size()) {
      release(writer_.claimed_stubs()[released++]);
    } else {
      break;
    }
  }
  writer_.emit_cold_stops();
  publish();
}

// Adds what a request needs, if its block was translated earlier without it.
void Linker::add_missing_way_in(const Request& request) {
  const auto [source, branch, need, sparing] = request;
  if (need == Request::link) writer_.claim_stub(source, branch);
  if (need < Request::entry) return;
  if (need == Request::target_check && graph_.find(source, NodeKind::target_check, branch) == no_node) {
    const NodeId entry = graph_.find(source, NodeKind::entry, branch);
    writer_.emit_target_check(source, branch);
    if (entry != no_node) out_.jump(graph_[entry].cache);
  }
  counted_way_in(source, branch);
}

void Linker::resolve(const Link& link, bool may_wait) {
  if (!unit_.holds(link.target)) {
    NodeId& far_exit = unit_.links().far_exits[{link.target, link.branch}];
    if (far_exit == no_node) far_exit = writer_.emit_far_exit(link.target, link.branch);
    return point(link.field, far_exit);
  }
  const auto source = static_cast<uint32_t>(link.target);
  if (link.from != no_node && writer_.bounds().separate(graph_[link.from].origin(), source)) {
    return point(link.field, writer_.emit_bridge(source));
  }
  const NodeId block = graph_.find_block(source);
  if (block == no_node) return wait_at_stub(link);
  if (link.from == no_node) return point(link.field, counted_way_in(source, link.branch));
  if (unit_.changeable()) return point(link.field, block);

  // Edges to higher addresses and to earlier batches cannot form a cycle by themselves. The rest wait for those.
  const Node& from = graph_[link.from];
  const bool may_close_cycle = from.passes_flow() && source <= from.source && block >= writer_.first_new();
  if (may_close_cycle && may_wait) return backward_.push_back(link);
  const bool is_free = !may_close_cycle || !graph_.flows_to(block, link.from);
  const NodeId way_in = is_free ? free_way_in(block, link.branch) : counted_way_in(source, link.branch);
  if (graph_[way_in].passes_flow()) graph_[link.from].set_successor(way_in);
  point(link.field, way_in);
}

NodeId Linker::counted_way_in(uint32_t source, BranchKind branch) {
  NodeId entry = graph_.find(source, NodeKind::entry, branch);
  if (entry != no_node) return entry;
  entry = writer_.emit_entry(source, branch);
  writer_.close_fall_through();
  return entry;
}

// For an edge that may be free. A paired call cannot go to the block itself, since the stack must be put right first.
NodeId Linker::free_way_in(NodeId block, BranchKind branch) {
  if (branch != BranchKind::call || !unit_.codegen().pairs_calls) return block;
  // One that falls into the block costs less than a jump from elsewhere, even if it has a counter.
  const NodeId neighbour = graph_.neighbour_before(block);
  const Node& before = graph_[neighbour];
  const bool is_way_in = before.kind == NodeKind::landing || before.kind == NodeKind::entry;
  if (is_way_in && before.successor() == block && before.branch() == branch) return neighbour;
  const NodeId landing = graph_.find(graph_[block].source, NodeKind::landing, branch);
  return landing != no_node ? landing : writer_.emit_landing_for(block);
}

void Linker::wait_at_stub(const Link& link) {
  const auto source = static_cast<uint32_t>(link.target);
  NodeId stub = graph_.find(source, NodeKind::stub, link.branch);
  // In changeable code an entry outlasts its block, and leads to the guard, which asks for the new one.
  const NodeId entry = unit_.changeable() ? graph_.find(source, NodeKind::entry, link.branch) : no_node;
  if (entry != no_node) return point(link.field, entry);
  if (stub == no_node) stub = writer_.emit_stub(source, link.branch);
  std::vector<PendingLinks::Waiter>& waiters = unit_.links().waiters;
  waiters.push_back({link.field, link.from, graph_[stub].first_waiter()});
  graph_[stub].set_first_waiter(static_cast<uint32_t>(waiters.size() - 1));
  point(link.field, stub);
}

// Either every waiting edge becomes free or none does, since a thread at the stub could have come by any of them.
void Linker::release(NodeId stub) {
  const Node node = graph_[stub];
  if (node.is_dead()) return;
  const std::vector<PendingLinks::Waiter>& waiters = unit_.links().waiters;
  const NodeId block = graph_.find_block(node.source);
  bool all_free = !unit_.changeable();
  for (uint32_t i = node.first_waiter(); i != 0 && all_free; i = waiters[i].next) {
    all_free = waiters[i].from != no_node && !graph_.flows_to(block, waiters[i].from);
  }
  const NodeId way_in = all_free ? free_way_in(block, node.branch()) : counted_way_in(node.source, node.branch());
  graph_[stub].replace_stub(way_in);
  for (uint32_t i = node.first_waiter(); i != 0; i = waiters[i].next) {
    if (graph_[way_in].passes_flow()) graph_[waiters[i].from].set_successor(way_in);
    old_branches_.emplace_back(waiters[i].field, way_in);
  }
}

// The batch is complete, so other threads may be led into it.
void Linker::publish() {
  std::atomic_thread_fence(std::memory_order_release);
  for (NodeId id = writer_.first_new(); id < graph_.size(); ++id) {
    const Node& node = graph_[id];
    if (node.kind == NodeKind::target_check) {
      unit_.arena().publish(node.source, node.branch(), node.cache + node.entered_at());
    } else if (node.kind == NodeKind::entry && node.branch() == BranchKind::function_return) {
      unit_.arena().publish(node.source, node.branch(), node.cache);
    }
  }
  for (const auto& [field, way_in] : old_branches_) point(field, way_in);
}

}  // namespace tally::pmu::translate
