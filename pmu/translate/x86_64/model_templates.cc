#include "pmu/translate/x86_64/model_templates.h"

#include <bit>
#include <utility>

#include "pmu/translate/x86_64/branch_templates.h"
#include "pmu/translate/x86_64/model_layout.h"
#include "pmu/translate/x86_64/operands.h"

namespace tally::pmu::translate {
namespace {

constexpr uint32_t history_patterns = 128;
constexpr uint32_t predicted_jumps = 128;
constexpr uint32_t predicted_targets = 512;
constexpr uint8_t strongly_taken = 3;

// r8 to r11, which compilers use least. A spill and its restore form a chain of dependencies, so they take turns.
constexpr unsigned first_scratch = 8, scratch_registers = 4;

MemoryOperand spill_of(Reg scratch) {
  return slot(TALLY_MODEL_SPILLS + (static_cast<unsigned>(scratch) - first_scratch) * uint32_t{sizeof(uint64_t)});
}

bool is_addressed_by(const MemoryAccesses& accesses, Reg reg) {
  return std::ranges::any_of(
      accesses, [&](const MemoryAccess& access) { return access.operand.base == reg || access.operand.index == reg; });
}

MemoryOperand indexed_slot(uint32_t table, Reg index, uint8_t scale = 0) {
  MemoryOperand operand = slot(table);
  (scale == 0 ? operand.base : operand.index) = index;
  operand.scale = scale;
  return operand;
}

}  // namespace

// Reading a segment's base is slow, and each function with a stack protector would do it twice.
MemoryAccesses modelled_accesses(const MemoryAccesses& accesses) {
  constexpr uint32_t place_of_fs = 0x8000, place_of_gs = 0x1'0000;
  MemoryAccesses modelled;
  for (MemoryAccess access : accesses) {
    if (access.is_scattered) continue;
    if (const auto segment = std::exchange(access.operand.segment, MemoryOperand::flat);
        segment != MemoryOperand::flat) {
      const uint32_t place = segment == MemoryOperand::fs ? place_of_fs : place_of_gs;
      access.operand.displacement = static_cast<int32_t>(static_cast<uint32_t>(access.operand.displacement) + place);
    }
    modelled.slots[modelled.count++] = access;
  }
  return modelled;
}

bool has_predictable_target(const Instruction& instruction) {
  const bool is_odd = instruction.segment != SegmentUse::none ||
                      (instruction.rip_relative && (instruction.has_prefix(0x67) || instruction.has_prefix(0x64)));
  return (instruction.op == Op::indirect_jump || instruction.op == Op::indirect_call) && !is_odd;
}

bool is_repeated_string(Bytes code) {
  const Instruction instruction{decode_by_table(code), code, {}};
  if (instruction.op != Op::plain) return false;
  const uint8_t opcode = code[instruction.opcode_at];
  return opcode >= 0xa4 && opcode <= 0xaf && (opcode & 0xfe) != 0xa8 &&
         (instruction.has_prefix(0xf3) || instruction.has_prefix(0xf2));
}

bool ignores_flags(const Instruction& instruction) {
  constexpr std::string_view moves = "\x63\x68\x6a\x88\x89\x8a\x8b\x8d\x90\x98\x99\xc6\xc7\xc9";
  constexpr std::string_view escaped_moves = "\x10\x11\x1e\x1f\x28\x29\x6e\x6f\x7e\x7f\xb6\xb7\xbe\xbf\xd6\xef";
  if (instruction.op != Op::plain) return false;
  const Bytes opcode = instruction.code.subspan(instruction.opcode_at);
  if (opcode[0] == 0x0f) return escaped_moves.find(static_cast<char>(opcode[1])) != std::string_view::npos;
  const bool pushes_pops_or_sets = (opcode[0] & 0xf0) == 0x50 || (opcode[0] & 0xf0) == 0xb0;
  return pushes_pops_or_sets || moves.find(static_cast<char>(opcode[0])) != std::string_view::npos;
}

void ModelTemplates::borrow(const MemoryAccesses& accesses, bool needs_register) {
  if (!needs_register) return;
  do {
    scratch_ = Reg{static_cast<uint8_t>(first_scratch + turn_++ % scratch_registers)};
  } while (is_addressed_by(accesses, *scratch_));
  out_.store(spill_of(*scratch_), *scratch_);
}

// mov  %rax, %gs:SPILL_RAX
// lahf; seto %al
// (with `to_slot`, move the flags on to their slot and restore rax)
void ModelTemplates::save_flags(bool to_slot) {
  out_.store(slot(TALLY_MODEL_SPILL_RAX), Reg::rax);
  out_.flags_to_rax();
  flags_ = to_slot ? Flags::in_slot : Flags::in_register;
  if (!to_slot) return;
  out_.store(slot(TALLY_MODEL_SPILL_FLAGS), Reg::rax);
  out_.load(Reg::rax, slot(TALLY_MODEL_SPILL_RAX));
}

void ModelTemplates::give_back(bool keeps_flags) {
  if (const std::optional<Reg> scratch = std::exchange(scratch_, std::nullopt)) out_.load(*scratch, spill_of(*scratch));
  if (keeps_flags || flags_ == Flags::free) return;
  if (std::exchange(flags_, Flags::free) == Flags::in_slot) {
    out_.store(slot(TALLY_MODEL_SPILL_RAX), Reg::rax);
    out_.load(Reg::rax, slot(TALLY_MODEL_SPILL_FLAGS));
    out_.store_zero(slot(TALLY_MODEL_SPILL_FLAGS));
  }
  out_.flags_from_rax();
  out_.load(Reg::rax, slot(TALLY_MODEL_SPILL_RAX));
}

void ModelTemplates::add_check(ModelCheck check, std::optional<Condition> fails_if) {
  check.scratch = scratch_;
  check.holds_flags = flags_ == Flags::in_register;
  check.field = fails_if ? out_.open_jump_if(*fails_if) : out_.open_jump();
  checks_.push_back(check);
}

void ModelTemplates::emit_before(const Instruction& instruction, const ModelWork& work, bool flags_are_dead,
                                 bool keeps_flags) {
  borrow(work.accesses, work.accesses.count != 0 || work.predicts_target);
  if (work.predicts_target) copy_target(instruction);
  if (!flags_are_dead && flags_ == Flags::free) save_flags(keeps_flags || is_addressed_by(work.accesses, Reg::rax));
  for (const Address line : work.lines) {
    if (line) check_fetch(line);
  }
  for (uint32_t start = TALLY_MODEL_STARTS; const MemoryAccess& access : work.accesses) {
    if (access.repeats) {
      emit_address(out_, *scratch_, access);
      out_.store(slot(start), *scratch_);
      start += sizeof(Address);
    } else {
      check_data(access);
    }
  }
  if (work.predicts_target) {
    const auto entry = static_cast<uint32_t>(TALLY_MODEL_TARGETS + instruction.address.value % predicted_targets * 8);
    out_.load(*scratch_, slot(TALLY_MODEL_TARGET));
    out_.compare_with(*scratch_, slot(entry));
    add_check({.kind = ModelCheck::target, .detail = entry}, Condition::not_zero);
  }
  give_back(keeps_flags);
}

void ModelTemplates::copy_target(const Instruction& branch) {
  const std::optional<Reg> reg = register_operand(branch);
  if (branch.rip_relative) out_.load_unsigned(*scratch_, branch.target(), sizeof(Address));
  if (!branch.rip_relative && !reg) out_.load(*scratch_, memory_operand(branch));
  out_.store(slot(TALLY_MODEL_TARGET), reg.value_or(*scratch_));
}

void ModelTemplates::emit_after(const ModelWork& work) {
  if (work.accesses.count == 0 || !work.accesses.slots[0].repeats) return;
  borrow(work.accesses, true);
  save_flags(false);
  for (auto kind = ModelCheck::first_range; const MemoryAccess& access : work.accesses) {
    add_check({.kind = std::exchange(kind, ModelCheck::second_range), .detail = access.size, .operand = access.operand},
              std::nullopt);
  }
  give_back();
}

MemoryOperand ModelTemplates::recent_fetch(Address line) const {
  const uint64_t set = line.value / geometry_.line % geometry_.sets(geometry_.l1i);
  return slot(static_cast<uint32_t>(TALLY_MODEL_RECENT_FETCHES + set * sizeof(uint32_t)));
}

// 0 stands for an empty set.
uint32_t ModelTemplates::short_tag(Address line) const {
  return static_cast<uint32_t>(line.value / geometry_.line / geometry_.sets(geometry_.l1i) % UINT32_MAX + 1);
}

// cmpl $tag, %gs:RECENT_FETCHES + 4 * set
// jne  stub
void ModelTemplates::check_fetch(Address line) {
  out_.compare_32_with(recent_fetch(line), short_tag(line));
  constexpr uint32_t entry_size = 16, table_size = TALLY_MODEL_PRESENT_LINES_END - TALLY_MODEL_PRESENT_LINES;
  const auto entry = static_cast<uint32_t>(line.value / geometry_.line * entry_size % table_size);
  add_check({.kind = ModelCheck::fetch, .detail = entry, .address = line}, Condition::not_zero);
}

// The sum of an address and its set's first tag is its offset in that line, so one comparison also finds the accesses
// that run on into the next.
//   lea ADDRESS, R                 or, for a constant:      movabs $ADDRESS, R
//   and $mask, R                                            add    %gs:TAGS + set, R
//   mov %gs:TAGS(R), R
//   (add ADDRESS to R)
//   cmp $line - size, R
//   ja  stub
void ModelTemplates::check_data(const MemoryAccess& access) {
  const MemoryOperand& operand = access.operand;
  const ModelCheck check{.kind = ModelCheck::data,
                         .detail = access.size,
                         .operand = operand,
                         .address = access.absolute.value_or(Address{})};
  if (operand.is_32_bit || access.size > geometry_.line) return add_check(check, std::nullopt);
  const Reg scratch = *scratch_;
  const uint32_t mask = (geometry_.sets(geometry_.l1d) - 1) * geometry_.line;
  const auto scale = static_cast<uint8_t>(std::countr_zero(geometry_.set_stride(geometry_.l1d) / geometry_.line));
  emit_address(out_, scratch, access);
  if (access.absolute) {
    out_.add_from(scratch,
                  slot(TALLY_MODEL_L1D_TAGS + static_cast<uint32_t>((access.absolute->value & mask) << scale)));
  } else {
    out_.mask_32(scratch, mask);
    out_.load(scratch, indexed_slot(TALLY_MODEL_L1D_TAGS, scratch, scale));
    if (operand.index) out_.load_address(scratch, {.base = scratch, .index = operand.index, .scale = operand.scale});
    out_.load_address(scratch, {.base = operand.base, .index = scratch, .displacement = operand.displacement});
  }
  out_.compare_with(scratch, static_cast<int8_t>(geometry_.line - access.size));
  add_check(check, Condition::above);
}

// mov  %gs:HISTORY, R
// cmpb $3, %gs:DIRECTIONS + row(R)         or $0, if it was not taken
// jne  stub
// lea  taken(R,R), R; and $127, R
// mov  R, %gs:HISTORY
void ModelTemplates::check_direction(const Instruction& jump, bool taken, bool flags_are_dead) {
  borrow({}, true);
  if (!flags_are_dead) save_flags(false);
  const Reg history = *scratch_;
  const auto row =
      static_cast<uint32_t>(TALLY_MODEL_DIRECTIONS + jump.address.value % predicted_jumps * history_patterns);
  out_.load(history, slot(TALLY_MODEL_HISTORY));
  out_.compare_8_with(indexed_slot(row, history), taken ? strongly_taken : 0);
  add_check({.kind = ModelCheck::direction, .detail = row * 2 + (taken ? 1 : 0)}, Condition::not_zero);
  out_.load_address(history, {.base = history, .index = history, .displacement = taken ? 1 : 0});
  out_.mask_32(history, history_patterns - 1);
  out_.store(slot(TALLY_MODEL_HISTORY), history);
  give_back();
}

//    jncc 1f           or, for those that have no opposite:      (jump as usual, to 2f); jmp 1f
// 2: (check, as taken)
//    jmp  target
// 1: (check, as not taken)
uint32_t ModelTemplates::emit_predicted_jump(const Instruction& jump, bool patchable, bool dead_if_taken,
                                             bool dead_if_not) {
  uint32_t not_taken = 0;
  if (jump.op == Op::conditional_jump) {
    const uint8_t opcode = jump.code[jump.opcode_at + (jump.code[jump.opcode_at] == 0x0f ? 1 : 0)];
    not_taken = out_.open_jump_if(Condition((opcode & 0x0f) ^ 1));
  } else {
    const uint32_t taken = emit_conditional_jump(out_, jump, false);
    not_taken = out_.open_jump();
    out_.patch(taken, out_.offset());
  }
  check_direction(jump, true, dead_if_taken);
  const uint32_t field = out_.open_jump(patchable);
  out_.patch(not_taken, out_.offset());
  check_direction(jump, false, dead_if_not);
  return field;
}

// The start of the stub for a fetch, which is all that runs if the line is known to be present.
//    movl $tag, %gs:RECENT_FETCHES + 4 * set
//    cmpl $key, %gs:PRESENT_LINES + entry
//    jne  1f
//    (add 1 to STAMP, and copy it to the entry, by way of a borrowed register)
//    jmp  back
// 1:
void ModelTemplates::emit_restamping(const ModelCheck& check) {
  const uint32_t entry = TALLY_MODEL_PRESENT_LINES + check.detail;
  out_.store_32(recent_fetch(check.address), short_tag(check.address));
  out_.compare_32_with(slot(entry), static_cast<uint32_t>((check.address.value >> TALLY_MODEL_KEY_SHIFT) + 1));
  const uint32_t absent = out_.open_jump_if(Condition::not_zero);
  borrow({}, !check.scratch);
  const Reg stamp = check.scratch ? *check.scratch : *scratch_;
  out_.load(stamp, slot(TALLY_MODEL_STAMP));
  out_.add_without_flags(stamp, 1);
  out_.store(slot(TALLY_MODEL_STAMP), stamp);
  out_.store(slot(entry + uint32_t{sizeof(uint64_t)}), stamp);
  give_back();
  out_.jump(check.field + uint32_t{sizeof check.field});
  out_.patch(absent, out_.offset());
}

// The program's stack may have no room, or be no stack. A real call lets the CPU predict the return.
//   (put the address in R)
//   mov  %rsp, %gs:SPILL_RSP
//   mov  %gs:STACK, %rsp
//   push R; push $detail; push $counters
//   call *%gs:ROUTINES + 8 * kind
//   mov  %gs:SPILL_RSP, %rsp
//   jmp  back
// A check of a direction needs its R again, which the routines preserve.
void ModelTemplates::emit_stub(const ModelCheck& check, uint32_t counters) {
  out_.patch(check.field, out_.offset());
  if (check.kind == ModelCheck::fetch) emit_restamping(check);
  const bool has_operand = check.kind >= ModelCheck::data && check.kind <= ModelCheck::second_range && !check.address;
  if (has_operand) out_.load_address(*check.scratch, check.operand);
  out_.store(slot(TALLY_MODEL_SPILL_RSP), Reg::rsp);
  out_.load(Reg::rsp, slot(TALLY_MODEL_STACK));
  check.address ? out_.push_address(check.address) : out_.push_register(*check.scratch);
  out_.push_address({check.detail});
  out_.push_address({counters});
  out_.call_through(slot(TALLY_MODEL_ROUTINES + check.kind * uint32_t{sizeof(Address)}));
  out_.load(Reg::rsp, slot(TALLY_MODEL_SPILL_RSP));
  out_.jump(check.field + uint32_t{sizeof check.field});
}

}  // namespace tally::pmu::translate
