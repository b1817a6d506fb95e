#include <bit>

#include "core/files.h"
#include "pmu/translate/code/arrival_log.h"
#include "pmu/translate/code/emitter.h"

namespace tally::pmu::translate {
namespace {

constexpr int longest_lookahead = 24;
constexpr uint8_t jz = 0x84, js = 0x88;

uint32_t clock_slot(size_t clock) { return static_cast<uint32_t>(TALLY_CLOCKS + clock * sizeof(uint64_t)); }

bool flags_allow(int8_t amount, Scratch scratch) {
  return scratch.flags == DeadFlags::all || (scratch.flags == DeadFlags::all_but_carry && std::abs(amount) == 1);
}

}  // namespace

bool Emitter::loop_is_fast() {
  static const bool for_amd =
      environment_value("TALLY_TRANSLATE_FOR").value_or(__builtin_cpu_is("amd") != 0 ? "amd" : "intel") == "amd";
  return for_amd;
}

Scratch Emitter::scratch_at(uint32_t source) {
  Scratch scratch;
  if (unit_.changeable()) return scratch;
  int64_t at = source;
  for (int i = 0; i < longest_lookahead && unit_.holds(at); ++i) {
    const Bytes code = unit_.source_.at(static_cast<uint32_t>(at));
    const Decoded instruction = decode_by_table(code);
    // A replay, or a probe's observer, may look at the registers between any two instructions.
    if (i == 0 && codegen_.pairs_calls && !codegen_.scrubs_stack) scratch.reg = register_replaced_by(instruction, code);
    at += instruction.length;
    if (instruction.op == Op::jump || instruction.op == Op::call) {
      at += instruction.displacement;
    } else if (const auto dead = dead_before(instruction)) {
      scratch.flags = *dead;
      break;
    }
  }
  return scratch;
}

// In changeable code only the block itself is sure to be as it was read.
Scratch Emitter::scratch_at(const Block& block) {
  if (!unit_.changeable()) return scratch_at(block.source);
  for (const Decoded& instruction : block.instructions) {
    if (const auto dead = dead_before(instruction)) return {*dead};
  }
  return {};
}

// Returns the offset just past the store.
uint32_t Emitter::emit_addition(uint32_t slot, int8_t amount, Scratch scratch) {
  if (flags_allow(amount, scratch)) {
    if (amount == 1) out_.increment(slot);
    if (amount == -1) out_.decrement(slot);
    if (std::abs(amount) != 1) out_.subtract(slot, static_cast<int8_t>(-amount));
    return out_.offset();
  }
  const Reg reg = scratch.reg.value_or(Reg::rcx);
  if (!scratch.reg) out_.store(TALLY_SPILL_RCX, reg);
  out_.fetch(reg, slot);
  out_.add_quietly(reg, amount);
  out_.store(slot, reg);
  const uint32_t written = out_.offset();
  if (!scratch.reg) out_.fetch(reg, TALLY_SPILL_RCX);
  return written;
}

void Emitter::emit_counter(NodeId node, Scratch scratch) {
  const uint32_t written = emit_addition(graph_.add_counter(node), 1, scratch);
  graph_[node].size = static_cast<uint16_t>(written - graph_[node].cache);
}

void Emitter::emit_fall_counter(uint32_t source) {
  const NodeId id = add_node({.source = source, .kind = NodeKind::fall});
  const Scratch scratch = scratch_at(source);
  // The jump was charged as taken.
  for (size_t clock = 0; clock < codegen_.clocks.size(); ++clock) {
    if (codegen_.clocks[clock].event == events::Portable::taken_branches) emit_addition(clock_slot(clock), 1, scratch);
  }
  emit_counter(id, scratch);
  fall_through(id, source);
}

void Emitter::emit_after_pairing(BranchKind branch) {
  // The real call pushed a second return address, which only the predictor needs.
  if (branch == BranchKind::call) out_.drop_from_stack(8);
  if (codegen_.scrubs_stack) out_.code(0x48, 0xc7, 0x44, 0x24, 0xf8, 0, 0, 0, 0);  // movq $0, -8(%rsp)
}

NodeId Emitter::emit_landing(uint32_t source) {
  const NodeId id =
      add_node({.source = source, .kind = NodeKind::landing, .detail = static_cast<uint8_t>(BranchKind::call)});
  graph_.index(id);
  note_stub(source, BranchKind::call);
  emit_after_pairing(BranchKind::call);
  fall_through(id, source);
  return id;
}

NodeId Emitter::emit_entry(uint32_t source, BranchKind branch) {
  const NodeId id = add_node({.source = source, .kind = NodeKind::entry, .detail = static_cast<uint8_t>(branch)});
  graph_.index(id);
  if (branch == BranchKind::call) note_stub(source, branch);
  if (branch != BranchKind::jump && codegen_.pairs_calls) emit_after_pairing(branch);
  if (branch == BranchKind::call || (branch == BranchKind::function_return && codegen_.pairs_calls))
    emit_log(source, branch);
  if (!unit_.changeable()) emit_counter(id, scratch_at(source));
  fall_through(id, source);
  return id;
}

void Emitter::emit_log(uint32_t source, BranchKind branch) {
  if (codegen_.functions == nullptr) return;
  out_.spill_both();
  emit_log_and_restore(source, branch);
}

void Emitter::emit_log_and_restore(uint32_t source, BranchKind branch) {
  // The position is in rcx, and is an offset from gs.
  const auto store_r11 = [&](size_t field) { out_.code(0x65, 0x4c, 0x89, 0x59, field); };
  const size_t clocks = codegen_.clocks.size();
  const FunctionMap::Function& function = bounds_.function(source);
  out_.fetch(Reg::r11, clock_slot(0));
  for (size_t part = 1; part < codegen_.slots_per_clock(); ++part) {
    out_.fetch(Reg::rcx, clock_slot(part));
    out_.code(0x4d, 0x8d, 0x1c, 0x0b);  // lea (%r11,%rcx), %r11
  }
  out_.fetch(Reg::rcx, TALLY_LOG_POSITION);
  out_.code(0x65, 0x48, 0x89, 0x21);  // mov %rsp, %gs:(%rcx)
  out_.code(0x65, 0xc7, 0x41, ArrivalLog::packed_at);
  out_.value(
      Arrival::pack(function.id, function.is_callable && function.range.begin == unit_.address_of(source), branch));
  for (size_t clock = 0; clock < clocks; ++clock) {
    if (clock != 0) out_.fetch(Reg::r11, clock_slot(clock));
    store_r11(ArrivalLog::clock_at(clock));
  }
  if (branch == BranchKind::call) {
    out_.code(0x4c, 0x8b, 0x1c, 0x24);  // mov (%rsp), %r11
    store_r11(ArrivalLog::return_address_at(clocks));
  }
  out_.add_quietly(Reg::rcx, static_cast<int8_t>(ArrivalLog::record_size(clocks, branch)));
  out_.store(TALLY_LOG_POSITION, Reg::rcx);

  constexpr uint32_t rel32_size = 4;
  if (scratch_at(source).flags == DeadFlags::all) {
    out_.code(0xf7, 0xc1, 0, 0, 0xff, 0);  // test $0xff0000, %ecx
    out_.restore_both();
    out_.code(0x0f, jz);
    return emit_cold_branch(no_node, out_.offset() + rel32_size);
  }
  out_.code(0x0f, 0xc9, 0x0f, 0xb6, 0xcd);  // bswap %ecx; movzbl %ch, %ecx
  const uint32_t full = out_.short_branch(Assembler::jrcxz);
  out_.restore_both();
  const uint32_t done = out_.short_branch(Assembler::short_jump);
  out_.land(full);
  out_.restore_both();
  out_.code(0xe9);
  emit_cold_branch(no_node, out_.offset() + rel32_size);
  out_.land(done);
}

// With a value in rcx and the complement of another in r11, readies rcx for emit_unless_equal() or its like. After
// that, rcx is their difference.
void Emitter::emit_difference() {
  out_.code(0x4a, 0x8d, 0x4c, 0x19, loop_is_fast() ? 2 : 1);
}  // lea N(%rcx,%r11), %rcx

// `target` has been emitted already.
void Emitter::emit_unless_equal(uint32_t target) {
  emit_difference();
  if (!loop_is_fast()) {
    const uint32_t equal = out_.short_branch(Assembler::jrcxz);
    out_.jump(target);
    return out_.land(equal);
  }
  const int64_t distance = int64_t{target} - (out_.offset() + 2);
  if (distance >= INT8_MIN) return out_.code(Assembler::loop, distance);
  out_.code(Assembler::loop, 2);
  const uint32_t equal = out_.short_branch(Assembler::short_jump);
  out_.jump(target);
  out_.land(equal);
}

void Emitter::emit_path_step(uint32_t place) {
  if (!codegen_.hashes_path) return;
  out_.store(TALLY_SPILL_RCX, Reg::rcx);
  out_.fetch(Reg::rcx, TALLY_PATH_HASH);
  out_.code(0x48, 0x8d, 0x8c, 0x89);  // lea N(%rcx,%rcx,4), %rcx
  out_.value<uint32_t>((place + 1) * TALLY_TARGET_HASH);
  out_.store(TALLY_PATH_HASH, Reg::rcx);
  out_.fetch(Reg::rcx, TALLY_SPILL_RCX);
}

void Emitter::emit_target_check(uint32_t source, BranchKind branch) {
  const NodeId id =
      add_node({.source = source, .kind = NodeKind::target_check, .detail = static_cast<uint8_t>(branch)});
  graph_.index(id);
  uint32_t on_mismatch = unit_.arena_.mismatch(branch);
  if (loop_is_fast()) out_.jump(std::exchange(on_mismatch, out_.offset()));
  graph_[id].size = static_cast<uint16_t>(out_.offset() - graph_[id].cache);
  out_.move_address(Reg::r11, unit_.address_of(source), Relocation::complement);
  emit_unless_equal(on_mismatch);
  if (branch == BranchKind::jump && codegen_.functions != nullptr) {
    emit_log_and_restore(source, branch);
  } else {
    out_.restore_both();
  }
  emit_path_step(source);
}

NodeId Emitter::emit_bridge(uint32_t source) {
  const NodeId id = add_node({.source = source, .kind = NodeKind::bridge});
  emit_log(source, BranchKind::jump);
  align_for_patching(source, BranchKind::jump, 1);
  out_.code(0xe9);
  link_field(source, BranchKind::jump, no_node);
  return id;
}

void Emitter::emit_smc_guard(const Block& block) {
  const NodeId smc_guard = add_node({.source = block.source, .kind = NodeKind::smc_guard});
  align_for_patching(-1, BranchKind::jump, 1);
  out_.code(0xe9);
  const uint32_t field = out_.offset();
  out_.value<uint32_t>(0);
  graph_[smc_guard].size = static_cast<uint16_t>(field - graph_[smc_guard].cache);
  cold_traps_.push_back({0, smc_guard});

  const Decoded& last = block.instructions.back();
  const uint32_t size = block.plain_bytes + (last.op == Op::plain ? 0 : last.length);
  const auto is_writable = [&](uint32_t source) { return unit_.source_.kind_at(source) == PageKind::writable; };
  if (size != 0 && (is_writable(block.source) || is_writable(block.source + size - 1))) {
    const uint32_t on_change = out_.offset();
    out_.restore_both();
    out_.code(0xe9);
    emit_cold_branch(smc_guard);
    out_.patch(field, out_.offset());
    emit_byte_check(block.source, size, on_change);
  }
  const NodeId counter = add_node({.source = block.source, .kind = NodeKind::own_counter});
  emit_counter(counter, scratch_at(block));
  fall_through(counter, block.source);
}

// It reads no byte beyond the block's own, which may be data that keeps changing.
void Emitter::emit_byte_check(uint32_t source, uint32_t size, uint32_t on_change) {
  const uint32_t width = std::min(8U, std::bit_floor(size));
  out_.spill_both();
  for (uint32_t done = 0; done < size; done += width) {
    const uint32_t at = source + std::min(done, size - width);
    uint64_t expected = 0;
    std::memcpy(&expected, unit_.source_.seen(at, width).data(), width);
    const auto distance = static_cast<int64_t>(unit_.address_of(at) - unit_.arena_.range().begin);
    const bool in_reach = fits_in_32(distance) && fits_in_32(distance - out_.offset() - int64_t{longest_instruction});
    if (!in_reach) out_.move_constant(Reg::rcx, unit_.address_of(at).value);
    if (width == 8) out_.code(0x48);
    if (width >= 4) out_.code(0x8b);
    if (width < 4) out_.code(0x0f, width == 2 ? 0xb7 : 0xb6);
    out_.code(in_reach ? 0x0d : 0x09);  // into rcx, from N(%rip) or (%rcx)
    if (in_reach) out_.relative(static_cast<uint32_t>(distance));
    out_.move_constant(Reg::r11, ~expected);
    emit_unless_equal(on_change);
  }
  out_.restore_both();
}

// A clock's slot counts down, and the deadline is passed when it turns negative.
void Emitter::emit_clock(uint8_t clock, uint32_t source, int8_t weight, Scratch scratch) {
  const NodeId id = add_node({.source = source, .kind = NodeKind::clock, .detail = clock});
  const auto amount = static_cast<int8_t>(-weight);
  if (!codegen_.clocks[clock].has_deadlines) {
    emit_addition(clock_slot(clock + unit_.block_count_ % codegen_.slots_per_clock()), amount, scratch);
  } else if (flags_allow(amount, scratch)) {
    emit_addition(clock_slot(clock), amount, scratch);
    out_.code(0x0f, js);
    emit_cold_branch(id);
  } else {
    out_.store(TALLY_SPILL_RCX, Reg::rcx);
    emit_addition(clock_slot(clock), amount, {.reg = Reg::rcx});
    out_.code(0x48, 0x0f, 0xc9, 0x0f, 0xb6, 0xc9);  // bswap %rcx; movzbl %cl, %ecx
    const uint32_t in_time = out_.short_branch(Assembler::jrcxz);
    out_.fetch(Reg::rcx, TALLY_SPILL_RCX);
    out_.code(0xe9);
    emit_cold_branch(id);
    out_.land(in_time);
    out_.fetch(Reg::rcx, TALLY_SPILL_RCX);
  }
  fall_through(id, source);
}

void Emitter::emit_trap(NodeId node) {
  out_.store_constant(TALLY_TRAP_NODE, node);
  out_.jump(graph_[node].kind == NodeKind::stub ? unit_.arena_.ask() : unit_.arena_.trap());
}

// The rel32 of a branch to a trap, which finish() puts out of line.
void Emitter::emit_cold_branch(NodeId node, uint32_t resume_at) {
  cold_traps_.push_back({out_.offset(), node, resume_at});
  out_.value<uint32_t>(0);
}

}  // namespace tally::pmu::translate
