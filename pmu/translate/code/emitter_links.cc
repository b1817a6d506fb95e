#include <atomic>

#include "pmu/translate/code/emitter.h"

namespace tally::pmu::translate {

// A branch that may be patched while threads run must not have its rel32 split between two fetches. Ignored segment
// prefixes shift it.
void Emitter::align_for_patching(int64_t target, BranchKind branch, size_t opcode_size) {
  constexpr uint32_t fetch_size = 16;
  const auto is_split = [&] { return (out_.offset() + opcode_size) % fetch_size > fetch_size - sizeof(uint32_t); };
  if (!is_split() ||
      (branch == BranchKind::jump && unit_.holds(target) && unit_.is_marked(static_cast<uint32_t>(target))))
    return;
  while (is_split()) out_.code(0x2e);
}

void Emitter::link_field(int64_t target, BranchKind branch, NodeId from) {
  links_.push_back({out_.offset(), target, branch, from});
  out_.value<uint32_t>(0);
}

void Emitter::resolve_links() {
  // Resolving a link can add others, and so can releasing a stub.
  size_t resolved = 0;
  for (size_t released = 0; resolved != links_.size() || released != due_stubs_.size();) {
    if (resolved != links_.size()) {
      resolve(Link(links_[resolved++]));
    } else {
      release(due_stubs_[released++]);
    }
  }
}

void Emitter::resolve(Link link) {
  if (!unit_.holds(link.target)) return out_.patch(link.field, graph_[emit_far_exit(link.target, link.branch)].cache);
  const auto source = static_cast<uint32_t>(link.target);
  if (link.from != no_node && bounds_.separate(graph_[link.from].origin(), source)) {
    return out_.patch(link.field, graph_[emit_bridge(source)].cache);
  }
  const NodeId block = graph_.find_block(source);
  if (block == no_node) return wait_at_stub(link);
  if (link.from == no_node) return out_.patch(link.field, graph_[counted_way_in(source, link.branch)].cache);
  if (unit_.changeable()) return out_.patch(link.field, graph_[block].cache);

  // Edges to higher addresses and to earlier batches cannot form a cycle by themselves. The rest wait for those.
  const Node& from = graph_[link.from];
  const bool may_close_cycle = from.passes_flow() && source <= from.source && block >= first_new_;
  if (may_close_cycle && !std::exchange(link.deferred, true)) return links_.push_back(link);
  const bool is_free = !may_close_cycle || !graph_.flows_to(block, link.from);
  const NodeId way_in = is_free ? best_way_in(block, link.branch) : counted_way_in(source, link.branch);
  if (graph_[way_in].passes_flow()) graph_[link.from].next = way_in;
  out_.patch(link.field, graph_[way_in].cache);
}

NodeId Emitter::counted_way_in(uint32_t source, BranchKind branch) {
  NodeId entry = graph_.find(source, NodeKind::entry, branch);
  if (entry != no_node) return entry;
  entry = emit_entry(source, branch);
  close_fall_through();
  return entry;
}

// For an edge that may be free.
NodeId Emitter::best_way_in(NodeId block, BranchKind branch) {
  if (branch != BranchKind::call || !codegen_.pairs_calls) return block;
  // What stands in line costs less than a jump from elsewhere.
  const Node& before = graph_[block - 1];
  const bool has_way = before.kind == NodeKind::landing || before.kind == NodeKind::entry;
  if (has_way && before.next == block && static_cast<BranchKind>(before.detail) == branch) return block - 1;
  const uint32_t source = graph_[block].source;
  NodeId landing = graph_.find(source, NodeKind::landing, branch);
  if (landing != no_node) return landing;
  landing = emit_landing(source);
  falling_ = no_node;
  graph_[landing].next = block;
  out_.jump(graph_[block].cache);
  return landing;
}

void Emitter::wait_at_stub(const Link& link) {
  const auto source = static_cast<uint32_t>(link.target);
  // In changeable code an entry outlasts its block.
  if (const NodeId entry = unit_.changeable() ? graph_.find(source, NodeKind::entry, link.branch) : no_node;
      entry != no_node) {
    return out_.patch(link.field, graph_[entry].cache);
  }
  NodeId stub = graph_.find(source, NodeKind::stub, link.branch);
  if (stub == no_node) {
    stub = add_node({.source = source, .kind = NodeKind::stub, .detail = static_cast<uint8_t>(link.branch)});
    graph_.index(stub);
    emit_trap(stub);
  }
  // Until it is dead, `next` is free to head its list of waiting branches.
  const uint32_t others = std::exchange(graph_[stub].next, static_cast<NodeId>(unit_.waiters_.size()));
  unit_.waiters_.push_back({link.field, link.from, others});
  out_.patch(link.field, graph_[stub].cache);
}

bool Emitter::note_stub(uint32_t source, BranchKind branch) {
  const NodeId stub = graph_.find(source, NodeKind::stub, branch);
  if (stub == no_node || graph_[stub].dead) return false;
  due_stubs_.push_back(stub);
  return true;
}

// Either every waiting edge becomes free or none does, since a thread at the stub could have come by any of them.
void Emitter::release(NodeId id) {
  const Node stub = graph_[id];
  if (stub.dead) return;
  graph_[id].dead = true;
  const NodeId block = graph_.find_block(stub.source);
  bool all_free = !unit_.changeable();
  for (uint32_t i = stub.next; i != 0 && all_free; i = unit_.waiters_[i].next) {
    all_free = unit_.waiters_[i].from != no_node && !graph_.flows_to(block, unit_.waiters_[i].from);
  }
  const auto branch = static_cast<BranchKind>(stub.detail);
  const NodeId way_in = all_free ? best_way_in(block, branch) : counted_way_in(stub.source, branch);
  graph_[id].next = way_in;
  for (uint32_t i = stub.next; i != 0; i = unit_.waiters_[i].next) {
    if (graph_[way_in].passes_flow()) graph_[unit_.waiters_[i].from].next = way_in;
    old_branches_.emplace_back(unit_.waiters_[i].field, way_in);
  }
}

// Adds what a request needs, if its block was translated without it.
void Emitter::add_detached(const Request& request) {
  if (request.need == Request::link) note_stub(request.source, request.branch);
  if (request.need < Request::entry) return;
  if (request.need == Request::target_check &&
      graph_.find(request.source, NodeKind::target_check, request.branch) == no_node) {
    const NodeId entry = graph_.find(request.source, NodeKind::entry, request.branch);
    emit_target_check(request.source, request.branch);
    if (entry != no_node) out_.jump(graph_[entry].cache);
  }
  counted_way_in(request.source, request.branch);
}

// Emits the cold code, and only then lets running threads into the batch.
void Emitter::finish() {
  for (const ColdTrap& trap : cold_traps_) {
    const bool for_log = trap.resume_at != 0;
    const NodeId id = add_node(for_log ? Node{.next = trap.resume_at, .kind = NodeKind::log_full}
                                       : Node{.next = trap.node, .kind = NodeKind::trap_of});
    const uint32_t start = graph_[id].cache;
    emit_trap(for_log ? id : trap.node);
    if (trap.field != 0) out_.patch(trap.field, start);
    if (graph_[trap.node].kind == NodeKind::smc_guard) unit_.guard_traps_[trap.node] = start;
  }
  std::atomic_thread_fence(std::memory_order_release);
  for (NodeId id = first_new_; id < graph_.size(); ++id) {
    const Node& node = graph_[id];
    const auto branch = static_cast<BranchKind>(node.detail);
    if (node.kind == NodeKind::target_check ||
        (node.kind == NodeKind::entry && branch == BranchKind::function_return)) {
      unit_.arena_.publish(node.source, branch,
                           node.kind == NodeKind::target_check ? node.cache + node.size : node.cache);
    }
  }
  for (const auto& [field, way_in] : old_branches_) out_.patch(field, graph_[way_in].cache);
}

}  // namespace tally::pmu::translate
