#include "pmu/translate/code/emitter.h"

#include <algorithm>

namespace tally::pmu::translate {
namespace {

// The most instructions in a block that instruments add to, since its size in the cache must fit in 16 bits.
constexpr size_t most_instrumented = 48;

// A free call saves the counter at its target, but must be a block of its own. With an instruction clock that extra
// block needs a clock gate, which costs more than the counter. Logged calls need an entry at their target anyway.
bool frees_calls(const Unit& unit) {
  const CodegenOptions& codegen = unit.codegen();
  return !unit.changeable() && codegen.functions == nullptr && !codegen.model.caches &&
         std::ranges::count(codegen.clocks, events::Portable::instructions, &ClockOptions::event) == 0;
}

// Whether the very next instruction may now be another, which only a new guard would notice.
bool outdates_guard(const Decoded& instruction) { return instruction.may_store || instruction.serializes; }

uint32_t page_end(uint32_t source) { return (source | (Source::page_bytes - 1)) + 1; }

}  // namespace

Emitter::Emitter(NodeWriter& writer, const Request& request)
    : writer_(writer),
      unit_(writer.unit()),
      graph_(unit_.graph()),
      out_(unit_.arena().code()),
      codegen_(unit_.codegen()),
      request_(request),
      frees_calls_(frees_calls(unit_)) {}

void Emitter::emit(const Batch& batch) {
  for (const Batch::Run& run : batch.runs) emit_run(batch, run);
  writer_.close_fall_through();
  model_.emit_stubs();
  writer_.emit_taken_counters();
}

void Emitter::emit_run(const Batch& batch, const Batch::Run& run) {
  auto rest = std::span(batch.instructions).subspan(run.first, run.count);
  auto leader = std::ranges::lower_bound(batch.leaders, run.source, {}, &Batch::Leader::source);
  blocks_.clear();
  for (uint32_t source = run.source; !rest.empty();) {
    const Batch::Leader* own = nullptr;
    for (; leader != batch.leaders.end() && leader->source <= source; ++leader) {
      own = leader->source == source ? &*leader : nullptr;
    }
    Block& block =
        blocks_.emplace_back(cut_block(source, rest, leader == batch.leaders.end() ? UINT32_MAX : leader->source));
    block.is_leader = own != nullptr;
    block.counted = own != nullptr && own->counted;
    rest = rest.subspan(block.instructions.size());
    source = block.end();
  }
  for (std::span<const Block> left = blocks_; !left.empty();) {
    const size_t size = unit_.changeable() ? superblock_size(left) : 1;
    emit_superblock(left.first(size));
    left = left.subspan(size);
  }
}

// One guard serves for the blocks that only it leads to, up to an instruction that could change them.
size_t Emitter::superblock_size(std::span<const Block> blocks) const {
  const uint32_t first = blocks.front().source;
  // What follows a jump may be data that keeps changing.
  if (unit_.guards().is_often_closed(first)) return 1;
  const bool writable = unit_.source().kind_at(first) == PageKind::writable;
  const uint32_t limit = std::min(first + Graph::longest_block, page_end(first));
  size_t size = 1;
  for (; size < blocks.size(); ++size) {
    const Decoded& before = blocks[size - 1].last();
    const Block& block = blocks[size];
    // A loop may have waited for another thread to write the code after it.
    const bool falls_safely = is_conditional(before.op)
                                  ? before.displacement >= 0
                                  : before.op == Op::plain && !(writable && outdates_guard(before));
    // Where a block may stop, the supervisor expects it to have a guard of its own.
    const bool may_stop =
        unit_.has_probe(block.source) || (block.last().op != Op::plain && !is_branch(block.last().op));
    if (!falls_safely || may_stop || block.is_leader || block.end() > limit) break;
  }
  return size;
}

Emitter::Block Emitter::cut_block(uint32_t source, std::span<const Decoded> rest, uint32_t next_leader) const {
  const bool writable = unit_.changeable() && unit_.source().kind_at(source) == PageKind::writable;
  const uint32_t limit = std::min({next_leader, source + Graph::longest_block - uint32_t{longest_instruction},
                                   unit_.changeable() ? page_end(source) : UINT32_MAX});
  if (codegen_.counts_memory) rest = rest.first(std::min(rest.size(), Node::most_marked_instructions));
  uint32_t end = source;
  size_t count = 0;
  while (count < rest.size()) {
    const Decoded& instruction = rest[count++];
    if (instruction.op != Op::plain) break;
    end += instruction.length;
    if (count == most_instrumented && !codegen_.instruments.empty()) break;
    if (end >= limit || (writable && outdates_guard(instruction)) || unit_.has_probe(end)) break;
  }
  // A jump into the middle of a block makes a second copy of its end, and a second copy of a call cannot have a free
  // edge (see emit_call). A block of one instruction is never copied again, so such a call gets one.
  const bool call_goes_alone = rest[count - 1].op == Op::call && frees_calls_ && count > 1;
  return {source, rest.first(call_goes_alone ? count - 1 : count), end - source};
}

Node Emitter::body_of(const Block& block) const {
  Node body = Node::body(block.source, block.instructions.size(), block.plain_size, block.instructions.back());
  if (!codegen_.counts_memory) return body;
  uint32_t source = block.source;
  for (size_t i = 0; i < block.instructions.size(); source += block.instructions[i++].length) {
    body.mark_memory_use(i, memory_use(unit_.source().seen(source, block.instructions[i].length)));
  }
  return body;
}

void Emitter::emit_superblock(std::span<const Block> blocks) {
  const Block& head = blocks.front();
  emit_ways_in(head);
  const NodeId first = graph_.size();
  if (unit_.changeable()) {
    writer_.emit_smc_guard(head.source, unit_.source().seen(head.source, blocks.back().end() - head.source),
                           scratch_at(head));
  }
  for (const Block& block : blocks) {
    const NodeId start = &block == &head ? first : graph_.size();
    emit_block(block);
    graph_[start].set_starts_block();
    for (uint32_t source = block.source; const Decoded& instruction : block.instructions) {
      if (source != head.source) unit_.unmark(source);
      source += instruction.length;
    }
  }
  graph_.index(first);
}

void Emitter::emit_block(const Block& block) {
  const Node body = body_of(block);
  if (unit_.has_probe(block.source)) writer_.emit_probe(block.source);
  if (!codegen_.clocks.empty()) {
    const SoftwareCounts weights = counts_from(body, 0);
    const Scratch scratch = scratch_at(block);
    for (size_t clock = 0; clock < codegen_.clocks.size(); ++clock) {
      const auto weight = static_cast<int8_t>(weights[codegen_.clocks[clock].event]);
      // A miss can pass a deadline between two gates, and the next must notice.
      const bool can_be_late = codegen_.clocks[clock].has_deadlines && is_modelled(codegen_.clocks[clock].event);
      if (weight != 0 || can_be_late) writer_.emit_clock(clock, block.source, weight, scratch);
    }
  }
  emit_body(block, body);
  ++unit_.statistics().blocks;
  if (body.source_end() > unit_.range().size()) unit_.note_straddling();
}

// Entries and target checks that are known to be needed go just before their block, so that they need no jump.
void Emitter::emit_ways_in(const Block& block) {
  const uint32_t source = block.source;
  const bool has_waiters = writer_.claim_stub(source, BranchKind::jump);
  const bool waiters_are_counted = unit_.changeable() || codegen_.functions != nullptr;
  const bool needs_jump_entry = (has_waiters && waiters_are_counted) || (block.counted && !unit_.changeable());
  const bool is_requested = source == request_.source && request_.need != Request::block;

  // Code that falls into the block can run through a jump's entry, but not through any other way in. If it is of
  // another function, its jump must be logged.
  const bool is_obstructed =
      is_requested && (request_.branch != BranchKind::jump || request_.need == Request::target_check);
  const NodeId falling = writer_.falling();
  const bool changes_function = falling != no_node && writer_.bounds().separate(graph_[falling].origin(), source);
  if (!writer_.falls_to(source) || is_obstructed || changes_function) writer_.close_fall_through();

  if (is_requested) emit_requested_way_in();
  if (needs_jump_entry && graph_.find(source, NodeKind::entry, BranchKind::jump) == no_node) {
    writer_.emit_entry(source, BranchKind::jump);
  }
}

void Emitter::emit_requested_way_in() {
  const auto [source, branch, need, sparing] = request_;
  if (need == Request::link && branch == BranchKind::jump) return;
  if (need == Request::link && frees_calls_) {
    if (codegen_.pairs_calls) writer_.emit_landing(source);
  } else if (graph_.find(source, NodeKind::entry, branch) == no_node) {
    if (need == Request::target_check && graph_.find(source, NodeKind::target_check, branch) == no_node) {
      writer_.emit_target_check(source, branch);
    }
    writer_.emit_entry(source, branch);
  }
}

// In changeable code only the block itself is sure to be as it was read.
Scratch Emitter::scratch_at(const Block& block) const {
  if (!unit_.changeable()) return writer_.scratch_at(block.source);
  for (const Decoded& instruction : block.instructions) {
    if (const auto dead = dead_before(instruction)) return {*dead};
  }
  return {};
}

Instruction Emitter::instruction_at(uint32_t source, const Decoded& decoded) const {
  return {decoded, unit_.source().seen(source, decoded.length), unit_.address_of(source)};
}

void Emitter::emit_body(const Block& block, const Node& body) {
  const NodeId id = writer_.add(body);
  model_.begin_body(id, block.instructions);
  const Decoded& last = block.instructions.back();
  const bool all_plain = last.op == Op::plain;
  emit_plain(block.source, block.plain_size, block.instructions.first(block.instructions.size() - (all_plain ? 0 : 1)));
  graph_[id].set_plain_cache_size(out_.offset() - graph_[id].cache);
  if (all_plain) return writer_.fall_through(id, block.source + block.plain_size);
  emit_last(id, instruction_at(block.source + block.plain_size, last));
}

// Stretches of instructions that need no expansion are copied at once.
void Emitter::emit_plain(uint32_t source, uint32_t size, std::span<const Decoded> instructions) {
  uint32_t stretch = source;
  auto first = instructions.begin();
  const auto copy_until = [&](uint32_t end, auto last) {
    emit_copies(out_, unit_.source().seen(stretch, end - stretch), {first, last}, unit_.address_of(stretch));
  };
  uint32_t place = source;
  for (auto instruction = first; instruction != instructions.end(); place += instruction++->length) {
    if (!must_expand(*instruction, place)) continue;
    copy_until(place, instruction);
    emit_expansion(instruction_at(place, *instruction));
    stretch = place + instruction->length;
    first = instruction + 1;
  }
  copy_until(source + size, instructions.end());
}

bool Emitter::must_expand(const Decoded& instruction, uint32_t source) const {
  return needs_rewrite(out_, instruction, unit_.address_of(source)) || model_.applies_to(source) ||
         (!codegen_.instruments.empty() && std::ranges::any_of(codegen_.instruments, [&](const auto* each) {
           return each->applies_to(instruction_at(source, instruction));
         }));
}

void Emitter::emit_expansion(const Instruction& instruction) {
  Expansion expansion{.cache = out_.offset(), .source_size = instruction.length};
  model_.emit_before(instruction);
  emit_instruments(&InlineInstrument::emit_before, instruction);
  expansion.lead = static_cast<uint16_t>(out_.offset() - expansion.cache);
  if (needs_rewrite(out_, instruction, instruction.address)) {
    expansion.spills = emit_rewritten(out_, instruction);
  } else {
    emit_copies(out_, instruction.code, {static_cast<const Decoded*>(&instruction), 1}, instruction.address);
  }
  emit_instruments(&InlineInstrument::emit_after, instruction);
  model_.emit_after(instruction);
  // A body shows that it has expansions by being longer in the cache.
  while (out_.offset() - expansion.cache <= instruction.length) emit_placeholder(out_);
  expansion.cache_size = static_cast<uint16_t>(out_.offset() - expansion.cache);
  graph_.add(expansion);
}

void Emitter::emit_instruments(decltype(&InlineInstrument::emit_before) part, const Instruction& instruction) {
  for (const InlineInstrument* instrument : codegen_.instruments) {
    if (instrument->applies_to(instruction))
      (instrument->*part)(out_, instruction, unit_.offset_of(instruction.address));
  }
}

// The code of instruments and models before a last instruction is an expansion with no source of its own.
void Emitter::emit_lead(const Instruction& last) {
  const uint32_t start = out_.offset();
  model_.emit_before(last);
  if (is_branch(last.op)) {
    emit_instruments(&InlineInstrument::emit_before, last);
    model_.emit_after(last);
  }
  const auto size = static_cast<uint16_t>(out_.offset() - start);
  if (size != 0) graph_.add(Expansion{.cache = start, .cache_size = size, .lead = size});
}

void Emitter::emit_last(NodeId body, const Instruction& instruction) {
  may_have_lead(instruction.op) ? emit_lead(instruction) : model_.emit_before(instruction);
  const uint32_t end = graph_[body].source_end();
  const int64_t target = int64_t{end} + instruction.displacement;
  const Routines& routines = unit_.arena().routines();
  switch (instruction.op) {
    case Op::jump:
      if (codegen_.keeps_every_jump) emit_placeholder(out_);
      return writer_.fall_through(body, target);
    case Op::conditional_jump:
    case Op::counted_jump: return emit_conditional(body, instruction, target);
    case Op::call:
    case Op::indirect_call: return emit_call(body, instruction, target);
    case Op::indirect_jump: return emit_indirect_jump(out_, instruction, model_.last_names_stamp_register());
    case Op::function_return: return emit_return(out_, routines, instruction, codegen_.pairs_calls);
    case Op::transaction: emit_aborted_transaction(out_); return writer_.fall_through(body, target);
    case Op::system_call:
      codegen_.hooks_syscalls ? emit_hooked_system_call(out_, instruction) : emit_system_call(out_, instruction);
      model_.emit_after(instruction);
      return writer_.fall_through(body, end);
    case Op::loads_flags: emit_flags_load(out_, instruction); return writer_.fall_through(body, end);
    case Op::legacy_system_call:
      emit_legacy_system_call(out_, routines, instruction, body);
      return writer_.fall_through(body, end);
    case Op::marker: return emit_marker(body, instruction);
    case Op::undecodable: unit_.note_undecodable(); [[fallthrough]];
    default: return writer_.emit_stop(body);
  }
}

// Without the instructions that lead up to it, the end of a client request is an ordinary no-op.
void Emitter::emit_marker(NodeId body, const Instruction& marker) {
  if (region_marker_in(marker.code) != RegionMarker::request) return writer_.emit_stop(body);
  const int64_t start = int64_t{graph_[body].last_source()} - std::ssize(request_preamble);
  if (unit_.holds(start) && as_text(unit_.source().at(static_cast<uint32_t>(start))).starts_with(request_preamble)) {
    emit_client_request(out_, unit_.arena().routines(), body);
  } else {
    emit_placeholder(out_);
  }
  writer_.fall_through(body, graph_[body].source_end());
}

void Emitter::emit_conditional(NodeId body, const Instruction& jump, int64_t target) {
  if (const uint32_t end = graph_[body].source_end(); unit_.counts_taken(jump, end)) {
    writer_.add_taken_counter({emit_conditional_jump(out_, jump, false), target, BranchKind::jump, body});
    return writer_.fall_through(body, end);
  }
  emit_instruments(&InlineInstrument::emit_before, jump);
  const uint32_t field = model_.emit_jump(jump, target, writer_.may_be_patched(target, BranchKind::jump));
  writer_.add_link({field, target, BranchKind::jump, body});
  emit_instruments(&InlineInstrument::emit_after, jump);
  writer_.emit_fall_counter(graph_[body].source_end());
}

void Emitter::emit_call(NodeId body, const Instruction& call, int64_t target) {
  const uint32_t end = graph_[body].source_end();
  emit_call_preparation(out_, call, codegen_.pairs_calls && codegen_.scrubs_stack, model_.last_names_stamp_register());

  // The CPU predicts a return to just after the real call, and the return table knows only one such place for each
  // return address. So a second copy of a call jumps to the first one's instruction.
  const NodeId site = unit_.holds(end) ? graph_.find(end, NodeKind::entry, BranchKind::function_return) : no_node;
  if (site != no_node && codegen_.pairs_calls && !unit_.changeable()) {
    const Node& first = graph_[graph_.neighbour_before(site)];
    if (first.kind == NodeKind::body && first.op() == call.op && first.source_end() == end &&
        first.last_size() == call.length) {
      return out_.jump(graph_[site].cache - call_transfer_size(call.op));
    }
  }
  if (call.op == Op::call) {
    writer_.add_link(
        {emit_direct_call(out_, codegen_.pairs_calls, true), target, BranchKind::call, frees_calls_ ? body : no_node});
  } else {
    emit_indirect_call(out_, codegen_.pairs_calls);
  }
  if (site != no_node || !unit_.holds(end)) return;

  // An unpaired return is an indirect jump.
  if (!codegen_.pairs_calls) {
    if (graph_.find(end, NodeKind::target_check, BranchKind::jump) != no_node) return;
    writer_.emit_target_check(end, BranchKind::jump);
  }
  writer_.emit_entry(end, BranchKind::function_return);
}

}  // namespace tally::pmu::translate
