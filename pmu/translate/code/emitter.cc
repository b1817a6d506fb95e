#include "pmu/translate/code/emitter.h"

#include <algorithm>

namespace tally::pmu::translate {

Emitter::Emitter(Unit& unit, Pid pid)
    : unit_(unit),
      graph_(unit.graph_),
      out_(unit.arena_.code()),
      codegen_(unit.codegen()),
      bounds_(unit, pid),
      frees_calls_(!unit.changeable() && codegen_.functions == nullptr &&
                   std::ranges::count(codegen_.clocks, events::Portable::instructions, &ClockOptions::event) == 0),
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
  resolve_links();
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
  // A call with a free edge is a block by itself, so that it is never copied twice.
  if (last.op != Op::plain && count > 1 && (end >= next_leader || (last.op == Op::call && frees_calls_))) --count;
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
  align_for_patching(falling_to_, BranchKind::jump, 1);
  out_.code(0xe9);
  link_field(falling_to_, BranchKind::jump, std::exchange(falling_, no_node));
}

// Emits what comes before a block's own nodes: the ways in that deserve to fall straight into it.
void Emitter::open_block(const Block& block) {
  const uint32_t source = block.source;
  const bool awaited = note_stub(source, BranchKind::jump) && (unit_.changeable() || codegen_.functions != nullptr);
  const bool needs_jump_entry = awaited || (block.counted && !unit_.changeable());
  const bool requested = source == request_.source && request_.need != Request::block;
  const bool enters_sideways =
      requested && (request_.branch != BranchKind::jump || request_.need == Request::target_check);
  const bool changes_function = falling_ != no_node && bounds_.separate(graph_[falling_].origin(), source);
  if (falling_to_ != source || enters_sideways || changes_function) close_fall_through();
  if (requested) open_for_request();
  if (needs_jump_entry && graph_.find(source, NodeKind::entry, BranchKind::jump) == no_node)
    emit_entry(source, BranchKind::jump);
}

void Emitter::open_for_request() {
  const auto [source, branch, need, sparing] = request_;
  if (need == Request::link && branch == BranchKind::jump) return;
  if (need == Request::link && frees_calls_) {
    if (codegen_.pairs_calls) emit_landing(source);
  } else if (graph_.find(source, NodeKind::entry, branch) == no_node) {
    if (need == Request::target_check && graph_.find(source, NodeKind::target_check, branch) == no_node)
      emit_target_check(source, branch);
    emit_entry(source, branch);
  }
}

void Emitter::emit_block(const Block& block) {
  open_block(block);
  const NodeId first = graph_.size();
  if (unit_.changeable()) emit_smc_guard(block);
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
  if (!codegen_.clocks.empty()) {
    const SoftwareCounts weights = counts_from(body, 0);
    const Scratch scratch = scratch_at(block);
    for (size_t clock = 0; clock < codegen_.clocks.size(); ++clock) {
      const auto weight = static_cast<int8_t>(weights[codegen_.clocks[clock].event]);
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
      const uint32_t field = offset + instruction.modrm_at + 1;
      std::memcpy(out_.place(field), &displacement, sizeof displacement);
      out_.note(Relocation::distance, field);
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
    instructions.push_back(codegen_.decode(code.subspan(at)));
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

}  // namespace tally::pmu::translate
