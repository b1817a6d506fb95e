// In the listings, A is address_scratch, E is entry_register, and S is stamp_register.
#include "pmu/translate/x86_64/model_templates.h"

#include <bit>
#include <utility>

#include "pmu/translate/x86_64/branch_templates.h"
#include "pmu/translate/x86_64/operands.h"

namespace tally::pmu::translate {
namespace {

constexpr uint32_t history_patterns = 128;
constexpr uint32_t predicted_jumps = 128;
constexpr uint32_t predicted_targets = 512;
static_assert(history_patterns == stamp_step);

// A counter of n is kept as n / 3, modulo 256. So a saturated one equals the outcome that it predicts, and any other is
// 2 or more.
constexpr uint8_t one_third = 171;
static_assert(3 * one_third % 256 == 1);

// With fewer, lines that are in use together would often have one home. More take up the real CPU's caches.
constexpr uint32_t fewest_entries = 16384;
static_assert(fewest_entries * 32 >= 1 << TALLY_KEY_SHIFT, "a key and a home must tell any two lines apart");

FirstLevelTable table_of(const CacheGeometry& geometry, const CacheGeometry::Level& level, uint32_t entries) {
  const uint32_t sets = geometry.sets(level);
  return {.entries = entries,
          .sets = sets,
          .ways = level.ways,
          .shift = static_cast<uint8_t>(std::countr_zero(geometry.line / TALLY_ENTRY_SIZE)),
          .mask = (std::max(fewest_entries, sets * std::bit_ceil(level.ways)) - 1) * TALLY_ENTRY_SIZE};
}

bool is_addressed_by(const ModelWork& work, Reg reg) {
  return std::ranges::any_of(work.accesses(), [&](const ModelAccess& each) {
    return each.access.operand.base == reg || each.access.operand.index == reg;
  });
}

MemoryOperand indexed_slot(uint32_t table, Reg index) {
  MemoryOperand operand = slot(table);
  operand.base = index;
  return operand;
}

MemoryOperand stamp_in(MemoryOperand entry) {
  entry.displacement += TALLY_ENTRY_STAMP;
  return entry;
}

// Unlike its opposite, this fits in a byte.
void step_stamp(Assembler& out) { out.compute(Arithmetic::subtract, stamp_register, -stamp_step); }

}  // namespace

FirstLevelTable FirstLevelTable::for_code(const CacheGeometry& geometry) {
  return table_of(geometry, geometry.l1i, TALLY_MODEL_L1I_ENTRIES);
}

FirstLevelTable FirstLevelTable::for_data(const CacheGeometry& geometry) {
  return table_of(geometry, geometry.l1d, TALLY_MODEL_L1D_ENTRIES);
}

ModelTemplates::ModelTemplates(Assembler& out, const CacheGeometry& geometry, std::vector<ModelCheck>& checks)
    : out_(out),
      line_(geometry.line),
      code_(FirstLevelTable::for_code(geometry)),
      data_(FirstLevelTable::for_data(geometry)),
      checks_(checks) {}

void ModelTemplates::begin_block() {
  registers_.forget();
  code_has_stamp_ = data_has_stamp_ = true;
}

// mov  %rax, %gs:SPILL_RAX        or, `to_slot`:      mov  %rax, E
// lahf; seto %al                                      lahf; seto %al
//                                                     mov  %rax, %gs:SPILL_FLAGS
//                                                     mov  E, %rax
void ModelTemplates::save_flags(bool to_slot) {
  to_slot ? out_.move(entry_register, Reg::rax) : out_.store(slot(TALLY_MODEL_SPILL_RAX), Reg::rax);
  out_.flags_to_rax();
  flags_ = to_slot ? Flags::in_slot : Flags::in_register;
  if (!to_slot) return;
  out_.store(slot(TALLY_MODEL_SPILL_FLAGS), Reg::rax);
  out_.move(Reg::rax, entry_register);
  registers_.forget();
}

void ModelTemplates::restore_flags() {
  if (flags_ == Flags::free) return;
  const bool from_slot = std::exchange(flags_, Flags::free) == Flags::in_slot;
  if (from_slot) {
    out_.move(entry_register, Reg::rax);
    out_.load(Reg::rax, slot(TALLY_MODEL_SPILL_FLAGS));
    out_.store_8(slot(TALLY_MODEL_SPILL_FLAGS + 1), 0);
    registers_.forget();
  }
  out_.flags_from_rax();
  from_slot ? out_.move(Reg::rax, entry_register) : out_.load(Reg::rax, slot(TALLY_MODEL_SPILL_RAX));
}

// Its stub may overwrite both scratch registers.
void ModelTemplates::add_check(ModelCheck check, std::optional<Condition> fails_if) {
  check.holds_flags = flags_ == Flags::in_register;
  check.field = fails_if ? out_.open_jump_if(*fails_if) : out_.open_jump();
  checks_.push_back(check);
  registers_.forget();
}

// The rest of the last check. A routine steps the stamp in any case.
void ModelTemplates::stamp(const MemoryOperand& entry, bool& is_used) {
  const uint32_t start = out_.offset();
  if (is_used) {
    step_stamp(out_);
    code_has_stamp_ = data_has_stamp_ = false;
  }
  out_.store(stamp_in(entry), stamp_register);
  is_used = true;
  checks_.back().rest = static_cast<uint8_t>(out_.offset() - start);
}

void ModelTemplates::emit_before(const Instruction& instruction, const ModelWork& work, bool flags_are_dead,
                                 bool keeps_flags) {
  if (work.predicts_target) copy_target(instruction);
  if (work.has_checks() && !flags_are_dead && flags_ == Flags::free)
    save_flags(keeps_flags || is_addressed_by(work, Reg::rax));
  for (const Address line : work.lines) {
    if (line) check_fetch(line);
  }
  for (uint32_t start = TALLY_MODEL_STARTS; const ModelAccess& each : work.accesses()) {
    if (each.access.repeats) {
      load_address({.operand = each.access.operand});
      out_.store(slot(start), address_scratch);
      start += sizeof(Address);
    } else {
      check_data(each);
    }
  }
  if (work.predicts_target) {
    const auto entry = static_cast<uint32_t>(TALLY_MODEL_TARGETS + instruction.address.value % predicted_targets * 8);
    out_.load(address_scratch, slot(TALLY_MODEL_TARGET));
    out_.compute(Arithmetic::compare, address_scratch, slot(entry));
    add_check({.kind = ModelCheck::target, .detail = entry}, Condition::not_zero);
  }
  if (!keeps_flags) restore_flags();
  registers_.lend(work.registers);
}

void ModelTemplates::copy_target(const Instruction& branch) {
  Reg target = address_scratch;
  if (branch.rip_relative) {
    out_.load_unsigned(target, branch.target(), sizeof(Address));
  } else if (const std::optional<Reg> reg = register_operand(branch)) {
    target = *registers_.fetch(at(*reg)).base;
  } else {
    out_.load(target, registers_.fetch(memory_operand(branch)));
  }
  registers_.forget();
  out_.store(slot(TALLY_MODEL_TARGET), target);
}

void ModelTemplates::emit_after(const ModelWork& work) {
  registers_.take_back(work.registers);
  if (work.count == 0 || !work.slots[0].access.repeats) return;
  save_flags(false);
  for (auto kind = ModelCheck::first_range; const auto& [access, step] : work.accesses()) {
    add_check({.kind = std::exchange(kind, ModelCheck::second_range), .detail = access.size, .operand = access.operand},
              std::nullopt);
  }
  restore_flags();
  data_has_stamp_ = true;
}

// cmpl $key, %gs:home
// jne  stub
// (stamp it)
void ModelTemplates::check_fetch(Address line) {
  const MemoryOperand home = slot(code_.home_of(line));
  out_.compare_32_with(home, static_cast<uint32_t>(((line.value >> TALLY_KEY_SHIFT) + 1) % TALLY_KEY_IS_DISPLACED));
  add_check({.kind = ModelCheck::fetch, .address = line}, Condition::not_zero);
  stamp(home, code_has_stamp_);
}

void ModelTemplates::load_address(const ModelCheck& check) {
  if (!check.address) return out_.load_address(address_scratch, registers_.fetch(check.operand));
  out_.move_constant(address_scratch, check.address.value);
}

// The sum of an address and its line's tag is its offset in that line, so one comparison also finds the accesses that
// run on into the next. It returns the home.
//   lea  ADDRESS, A                or, for a constant:      movabs $ADDRESS, A
//   mov  A, E; shr $shift, E                                add    %gs:home, A
//   and  $mask, E
//   add  %gs:ENTRIES(E), A
//   cmp  $line - size, A
MemoryOperand ModelTemplates::compare_with_home(const ModelCheck& check) {
  load_address(check);
  if (!check.address) {
    out_.move_low_32(entry_register, address_scratch);
    out_.shift_right_32(entry_register, data_.shift);
    out_.compute(Arithmetic::bit_and, entry_register, static_cast<int32_t>(data_.mask));
  }
  const MemoryOperand home =
      check.address ? slot(data_.home_of(check.address)) : indexed_slot(data_.entries, entry_register);
  out_.compute(Arithmetic::add, address_scratch, home);
  out_.compute(Arithmetic::compare, address_scratch, static_cast<int32_t>(line_ - check.detail));
  return home;
}

// (compare with its home)        or, for a step:      add $distance, A
// ja stub                                             cmp $line - size, A; ja stub       or only: js stub
// (stamp it)
void ModelTemplates::check_data(const ModelAccess& modelled) {
  const auto& [access, step] = modelled;
  const ModelCheck check{.kind = ModelCheck::data,
                         .is_step = step.has_value(),
                         .detail = access.size,
                         .operand = access.operand,
                         .address = access.absolute.value_or(Address{})};
  if (step) {
    out_.compute(Arithmetic::add, address_scratch, step->distance);
    if (step->may_pass_end)
      out_.compute(Arithmetic::compare, address_scratch, static_cast<int32_t>(line_ - access.size));
    add_check(check, step->may_pass_end ? Condition::above : Condition::sign);
  } else if (access.size > line_) {
    add_check(check, std::nullopt);
  } else {
    const MemoryOperand home = compare_with_home(check);
    add_check(check, Condition::above);
    stamp(home, data_has_stamp_);
  }
  data_has_stamp_ = true;
}

// Adding the history to the stamp doubles it, and what that carries out of it does no harm.
//   setcc E                       or, for a jump that has no such form:      mov $1, E; (jump to 1f); mov $0, E; 1:
//   mov   S, A; and $127, A
//   add   A, S; or E, S
//   cmp   E, %gs:DIRECTIONS + row(A)
//   jne   stub
//   test  $1, S; jnz target       or, if the flags are live:      (restore them); jcc target
uint32_t ModelTemplates::emit_predicted_jump(const Instruction& jump, bool patchable, bool flags_are_dead) {
  if (jump.op == Op::conditional_jump) {
    const uint8_t opcode = jump.code[jump.opcode_at + (jump.code[jump.opcode_at] == 0x0f ? 1 : 0)];
    out_.set_8_if(Condition(opcode & 0x0f), entry_register);
  } else {
    out_.move_constant_32(entry_register, 1);
    const uint32_t taken = emit_conditional_jump(out_, jump, false);
    out_.move_constant_32(entry_register, 0);
    out_.patch(taken, out_.offset());
  }
  if (!flags_are_dead) save_flags(false);
  const auto row =
      static_cast<uint32_t>(TALLY_MODEL_DIRECTIONS + jump.address.value % predicted_jumps * history_patterns);
  out_.move_low_32(address_scratch, stamp_register);
  out_.compute(Arithmetic::bit_and, address_scratch, int32_t{history_patterns - 1});
  out_.compute(Arithmetic::add, stamp_register, address_scratch);
  out_.compute_8(Arithmetic::bit_or, stamp_register, entry_register);
  out_.compute_8(Arithmetic::compare, indexed_slot(row, address_scratch), entry_register);
  add_check({.kind = ModelCheck::direction, .detail = row}, Condition::not_zero);
  if (!flags_are_dead && jump.op == Op::conditional_jump) {
    restore_flags();
    return emit_conditional_jump(out_, jump, patchable);
  }
  out_.test_8(stamp_register, 1);
  if (flags_are_dead) return out_.open_jump_if(Condition::not_zero, patchable);
  // A counted jump cannot be made twice, so each way on restores the flags.
  const uint32_t not_taken = out_.open_jump_if(Condition::zero);
  restore_flags();
  const uint32_t field = out_.open_jump(patchable);
  out_.patch(not_taken, out_.offset());
  flags_ = Flags::in_register;
  restore_flags();
  return field;
}

// The program's stack may have no room, or be no stack. A real call lets the CPU predict the return.
//   mov  %rsp, E
//   mov  %gs:STACK, %rsp
//   push $detail; push $counters
//   call *%gs:ROUTINES + 8 * kind
//   mov  E, %rsp
void ModelTemplates::call_routine(const ModelCheck& check, uint32_t counters) {
  out_.move(entry_register, Reg::rsp);
  out_.load(Reg::rsp, slot(TALLY_MODEL_STACK));
  out_.push_constant(static_cast<int32_t>(check.detail));
  out_.push_constant(static_cast<int32_t>(counters));
  out_.call_through(slot(TALLY_MODEL_ROUTINES + check.kind * uint32_t{sizeof(Address)}));
  out_.move(Reg::rsp, entry_register);
}

// A misprediction needs the routine only if it must advance a clock.
void ModelTemplates::emit_stub(const ModelCheck& check, uint32_t counters, bool clocks_mispredictions) {
  out_.patch(check.field, out_.offset());
  registers_.forget();
  const uint32_t back = check.field + uint32_t{sizeof check.field} + check.rest;
  if (check.kind == ModelCheck::direction) {
    // The counter moves by one towards the outcome. It was wrong unless that saturates it.
    const MemoryOperand counter = indexed_slot(check.detail, address_scratch);
    out_.multiply_32(entry_register, static_cast<int8_t>(2 * one_third));
    out_.compute(Arithmetic::add, entry_register, int32_t{static_cast<int8_t>(-one_third)});
    out_.compute_8(Arithmetic::add, counter, entry_register);
    out_.compare_8_with(counter, 2);
    if (clocks_mispredictions) out_.patch(out_.open_jump_if(Condition::below), back);
    clocks_mispredictions ? call_routine(check, counters)
                          : out_.compute(Arithmetic::subtract_with_borrow, slot(counters), -1);
  } else if (check.kind == ModelCheck::target) {
    out_.store(slot(check.detail), address_scratch);
    clocks_mispredictions ? call_routine(check, counters) : out_.increment(slot(counters));
  } else {
    if (check.is_step) {
      const MemoryOperand home = compare_with_home(check);
      const uint32_t absent = out_.open_jump_if(Condition::above);
      step_stamp(out_);
      out_.store(stamp_in(home), stamp_register);
      out_.jump(back);
      out_.patch(absent, out_.offset());
    }
    load_address(check);
    call_routine(check, counters);
  }
  out_.jump(back);
}

}  // namespace tally::pmu::translate
