#include "pmu/translate/emitter.h"

#include <algorithm>
#include <atomic>

namespace tally::pmu::translate {
namespace {

// An address in the function that control comes from when it leaves a node.
uint32_t origin_of(const Node& node) { return node.kind == NodeKind::fall ? node.source - 1 : node.source; }

}  // namespace

Emitter::Emitter(Unit& unit, Pid pid)
    : unit_(unit),
      graph_(unit.graph_),
      out_(unit.arena_.code()),
      style_(unit.style()),
      bounds_(unit, pid),
      first_new_(graph_.size()),
      links_([]() -> std::vector<Link>& {
        thread_local std::vector<Link> kept_for_its_capacity;
        return kept_for_its_capacity;
      }()) {
  links_.clear();
}

void Emitter::emit(const Batch& batch, const Request& request) {
  request_ = request;
  for (const Batch::Run& run : batch.runs) emit_run(batch, run);
  close_fall_through();
  add_detached(request);
  // Resolving a link can add an entry, which has a link of its own.
  for (size_t i = 0; i != links_.size();) resolve(Link(links_[i++]));
  finish();
}

void Emitter::emit_run(const Batch& batch, const Batch::Run& run) {
  auto rest = std::span(batch.instructions).subspan(run.first, run.count);
  auto leader = std::ranges::lower_bound(batch.leaders, run.source, {}, &Batch::Leader::source);
  for (uint32_t source = run.source; !rest.empty();) {
    bool counted = false;
    for (; leader != batch.leaders.end() && leader->source <= source; ++leader) {
      counted = leader->source == source && leader->counted;
    }
    Block block = cut_block(source, rest, leader == batch.leaders.end() ? UINT32_MAX : leader->source);
    block.counted = counted;
    emit_block(block);
    rest = rest.subspan(block.instructions.size());
    for (const Decoded& instruction : block.instructions) {
      if (source != block.source) unit_.unmark(source);
      source += instruction.length;
    }
  }
}

Emitter::Block Emitter::cut_block(uint32_t source, std::span<const Decoded> rest, uint32_t next_leader) const {
  const bool writable = unit_.changeable() && unit_.source_.kind_at(source) == PageKind::writable;
  const uint32_t page_end = (source | (Source::page_bytes - 1)) + 1;
  const uint32_t limit = std::min({next_leader, source + Graph::longest_block - uint32_t{longest_instruction},
                                   unit_.changeable() ? page_end : UINT32_MAX});
  uint32_t end = source;
  size_t count = 0;
  while (count < rest.size()) {
    const Decoded& instruction = rest[count++];
    if (instruction.op != Op::plain) break;
    end += instruction.length;
    // A store may rewrite the very next instruction, which only a new block's check would notice.
    if (end >= limit || (writable && instruction.may_store) || unit_.has_probe(end)) break;
  }
  // Past a leader that lies inside an instruction, the next one would go unnoticed; `limit` has ended the block.
  const Decoded& last = rest[count - 1];
  if (last.op != Op::plain && count > 1 && end >= next_leader) --count;
  return {source, rest.first(count), end - source, false};
}

NodeId Emitter::add_node(Node node) {
  node.cache = out_.offset();
  const NodeId id = graph_.add(node);
  if (falling_ != no_node && node.passes_flow()) graph_[falling_].next = id;
  falling_ = no_node;
  return id;
}

void Emitter::fall_through(NodeId from, int64_t target) {
  falling_ = from;
  falling_to_ = target;
}

void Emitter::close_fall_through() {
  if (falling_ == no_node) return;
  pad_for_patching(falling_to_, Way::jump, 1);
  out_.code(0xe9);
  link_field(falling_to_, Way::jump, std::exchange(falling_, no_node));
}

// Emits what comes before a block's own nodes: the ways in that deserve to fall straight into it.
void Emitter::open_block(const Block& block) {
  const bool requested = block.source == request_.source && request_.need != Request::block;
  const bool awaited = graph_.find(block.source, NodeKind::stub, Way::jump) != no_node;
  const bool has_jump_entry = graph_.find(block.source, NodeKind::entry, Way::jump) != no_node;
  const bool needs_jump_entry = (awaited || (block.counted && !unit_.changeable())) && !has_jump_entry;
  const bool enters_sideways = requested && (request_.way != Way::jump || request_.need == Request::pad);
  const bool changes_function = falling_ != no_node && bounds_.separate(origin_of(graph_[falling_]), block.source);
  if (falling_to_ != block.source || enters_sideways || changes_function) close_fall_through();
  if (requested && graph_.find(block.source, NodeKind::entry, request_.way) == no_node) {
    const bool has_pad = graph_.find(block.source, NodeKind::pad, request_.way) != no_node;
    if (request_.need == Request::pad && !has_pad) emit_pad(block.source, request_.way);
    emit_entry(block.source, request_.way);
    if (request_.way == Way::jump) return;
  }
  if (needs_jump_entry) emit_entry(block.source, Way::jump);
}

void Emitter::emit_block(const Block& block) {
  open_block(block);
  const NodeId first = graph_.size();
  if (unit_.changeable()) emit_door(block);
  if (unit_.has_probe(block.source)) {
    const NodeId probe = add_node({.source = block.source, .kind = NodeKind::probe});
    emit_trap(probe);
    fall_through(probe, block.source);
  }

  const Decoded& last = block.instructions.back();
  const Node body{.source = block.source,
                  .size = static_cast<uint16_t>(block.plain_bytes),
                  .kind = NodeKind::body,
                  .detail = last.op == Op::plain ? uint8_t{0} : last.length,
                  .op = last.op,
                  .instructions = static_cast<uint8_t>(block.instructions.size())};
  if (!style_.clocks.empty()) {
    const SoftwareCounts weights = counts_from(body, 0);
    const Scratch scratch = scratch_at(block);
    for (size_t clock = 0; clock < style_.clocks.size(); ++clock) {
      const auto weight = static_cast<int8_t>(weights[style_.clocks[clock].event]);
      if (weight != 0) emit_clock(static_cast<uint8_t>(clock), block.source, weight, scratch);
    }
  }
  emit_body(block, body);
  graph_[first].starts_block = true;
  graph_.index(first);
  ++unit_.block_count_;
}

void Emitter::emit_body(const Block& block, Node body) {
  const NodeId id = add_node(body);
  const bool all_plain = body.op == Op::plain;
  copy_plain(unit_.source_.seen(block.source, block.plain_bytes),
             block.instructions.first(block.instructions.size() - (all_plain ? 0 : 1)), unit_.address_of(block.source));
  if (all_plain) return fall_through(id, body.source_end());
  emit_last(id, block.instructions.back(), unit_.source_.seen(block.source + block.plain_bytes, body.detail));
}

// `origin` is where the instructions were, for the sake of their rip-relative operands.
void Emitter::copy_plain(Bytes code, std::span<const Decoded> instructions, Address origin) {
  uint32_t offset = out_.offset();
  const auto shift = static_cast<uint32_t>(origin - unit_.arena_.address_of(offset));
  out_.bytes(code);
  for (const Decoded& instruction : instructions) {
    if (instruction.rip_relative) {
      const uint32_t displacement = instruction.displacement + shift;
      std::memcpy(out_.place(offset + instruction.modrm_at + 1), &displacement, sizeof displacement);
    }
    offset += instruction.length;
  }
}

uint32_t Emitter::emit_prefix(NodeId body, unsigned first, unsigned end) {
  const Node whole = graph_[body];
  const uint32_t start = unit_.offset_in_body(whole, first);
  const Bytes code = unit_.arena_.code_at(whole.cache + start).first(unit_.offset_in_body(whole, end) - start);
  std::vector<Decoded> instructions;
  for (size_t at = 0; at < code.size(); at += instructions.back().length) {
    instructions.push_back(style_.decode(code.subspan(at)));
  }
  const NodeId id = add_node({.source = whole.source + start,
                              .next = body,
                              .size = static_cast<uint16_t>(code.size()),
                              .kind = NodeKind::prefix,
                              .detail = static_cast<uint8_t>(first)});
  copy_plain(code, instructions, unit_.arena_.address_of(whole.cache + start));
  emit_trap(id);
  return graph_[id].cache;
}

// A branch that may be patched while threads run must not have its rel32 split between two fetches. Ignored segment
// prefixes shift it.
void Emitter::pad_for_patching(int64_t target, Way way, size_t opcode_size) {
  constexpr uint32_t fetch_size = 16;
  const auto is_split = [&] { return (out_.offset() + opcode_size) % fetch_size > fetch_size - sizeof(uint32_t); };
  if (!is_split() || (way == Way::jump && unit_.holds(target) && unit_.is_marked(static_cast<uint32_t>(target))))
    return;
  while (is_split()) out_.code(0x2e);
}

void Emitter::link_field(int64_t target, Way way, NodeId from) {
  links_.push_back({out_.offset(), target, way, from});
  out_.value<uint32_t>(0);
}

void Emitter::resolve(const Link& link) {
  if (!unit_.holds(link.target)) return out_.patch(link.field, graph_[emit_far_exit(link.target, link.way)].cache);
  const auto source = static_cast<uint32_t>(link.target);
  if (link.from != no_node && bounds_.separate(origin_of(graph_[link.from]), source)) {
    return out_.patch(link.field, graph_[emit_bridge(source)].cache);
  }
  const NodeId block = graph_.find_block(source);
  if (block != no_node && link.from != no_node) {
    const Node& from = graph_[link.from];
    // Free edges never form a cycle, since a body's must lead to a higher address.
    if (from.kind != NodeKind::body || source > from.source || unit_.changeable()) {
      if (graph_[block].passes_flow()) graph_[link.from].next = block;
      return out_.patch(link.field, graph_[block].cache);
    }
  }

  NodeId entry = graph_.find(source, NodeKind::entry, link.way);
  if (entry == no_node && block != no_node) {
    entry = emit_entry(source, link.way);
    close_fall_through();
  }
  if (entry != no_node) return out_.patch(link.field, graph_[entry].cache);

  NodeId stub = graph_.find(source, NodeKind::stub, link.way);
  if (stub == no_node) {
    stub = add_node({.source = source, .kind = NodeKind::stub, .detail = static_cast<uint8_t>(link.way)});
    graph_.index(stub);
    emit_trap(stub);
  }
  // A stub carries no flow, so `next` is free to head its list of waiting branches.
  unit_.waiters_.push_back({link.field, std::exchange(graph_[stub].next, static_cast<NodeId>(unit_.waiters_.size()))});
  out_.patch(link.field, graph_[stub].cache);
}

// Adds the entry and the pad that a request needs, if its block was translated without them.
void Emitter::add_detached(const Request& request) {
  if (request.need == Request::block) return;
  const NodeId entry = graph_.find(request.source, NodeKind::entry, request.way);
  if (request.need == Request::pad && graph_.find(request.source, NodeKind::pad, request.way) == no_node) {
    emit_pad(request.source, request.way);
    if (entry != no_node) out_.jump(graph_[entry].cache);
  }
  if (entry != no_node) return;
  emit_entry(request.source, request.way);
  close_fall_through();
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
    if (graph_[trap.node].kind == NodeKind::door) unit_.door_traps_[trap.node] = start;
  }
  std::atomic_thread_fence(std::memory_order_release);
  for (NodeId id = first_new_; id < graph_.size(); ++id) {
    const Node& node = graph_[id];
    const auto way = static_cast<Way>(node.detail);
    if (node.kind == NodeKind::pad || (node.kind == NodeKind::entry && way == Way::function_return)) {
      unit_.arena_.publish(node.source, way, node.kind == NodeKind::pad ? node.cache + node.size : node.cache);
    }
    if (node.kind != NodeKind::entry) continue;
    const NodeId stub = graph_.find(node.source, NodeKind::stub, way);
    for (uint32_t i = stub == no_node ? 0 : graph_[stub].next; i != 0; i = unit_.waiters_[i].next) {
      out_.patch(unit_.waiters_[i].field, node.cache);
    }
  }
}

}  // namespace tally::pmu::translate
