#include "pmu/translate/x86_64/counter_templates.h"

namespace tally::pmu::translate {
namespace {

// inc and dec leave the carry flag alone.
bool flags_allow(int8_t amount, Scratch scratch) {
  return scratch.flags == DeadFlags::all || (scratch.flags == DeadFlags::all_but_carry && std::abs(amount) == 1);
}

MemoryOperand log_field(size_t offset) {
  return {.base = Reg::rcx, .displacement = static_cast<int32_t>(offset), .segment = MemoryOperand::gs};
}

// With the position in rcx, restores the spilled registers and tests whether the position's third byte is zero.
//   test $0xff0000, %ecx       or, if the flags are live:      bswap %ecx; movzbl %ch, %ecx
//   (restore)                                                  jrcxz 1f
//   jz   full                                                  (restore); jmp 2f
//                                                           1: (restore); jmp full
//                                                           2:
uint32_t emit_full_log_test(Assembler& out, bool flags_are_dead) {
  if (flags_are_dead) {
    out.test_32(Reg::rcx, 0xff0000);
    out.restore_both();
    return out.open_jump_if(Condition::zero);
  }
  out.swap_bytes(Reg::rcx, 4);
  out.move_second_byte(Reg::rcx, Reg::rcx);
  const uint32_t full = out.open_short(ShortBranch::if_rcx_zero);
  out.restore_both();
  const uint32_t done = out.open_short(ShortBranch::always);
  out.land(full);
  out.restore_both();
  const uint32_t field = out.open_jump();
  out.land(done);
  return field;
}

}  // namespace

// incq %gs:word       or, if the flags are live:      (spill R, unless it is dead)
//                                                     mov %gs:word, R
//                                                     lea amount(R), R
//                                                     mov R, %gs:word
//                                                     (restore R)
uint32_t emit_addition(Assembler& out, uint32_t word, int8_t amount, Scratch scratch) {
  if (flags_allow(amount, scratch)) {
    if (amount == 1) out.increment(slot(word));
    if (amount == -1) out.decrement(slot(word));
    if (std::abs(amount) != 1) out.subtract(slot(word), static_cast<int8_t>(-amount));
    return out.offset();
  }
  const Reg reg = scratch.reg.value_or(Reg::rcx);
  if (!scratch.reg) out.store(slot(TALLY_SPILL_RCX), reg);
  out.load(reg, slot(word));
  out.add_without_flags(reg, amount);
  out.store(slot(word), reg);
  const uint32_t written = out.offset();
  if (!scratch.reg) out.load(reg, slot(TALLY_SPILL_RCX));
  return written;
}

// subq $weight, %gs:word       or, if the flags are live:      (spill rcx, and subtract through it)
// js   negative                                                bswap %rcx; movzbl %cl, %ecx
//                                                              jrcxz 1f
//                                                              (restore); jmp negative
//                                                           1: (restore)
uint32_t emit_countdown(Assembler& out, uint32_t word, int8_t weight, Scratch scratch) {
  const auto amount = static_cast<int8_t>(-weight);
  if (flags_allow(amount, scratch)) {
    emit_addition(out, word, amount, scratch);
    return out.open_jump_if(Condition::sign);
  }
  out.store(slot(TALLY_SPILL_RCX), Reg::rcx);
  emit_addition(out, word, amount, {.reg = Reg::rcx});
  out.swap_bytes(Reg::rcx, 8);
  out.move_low_8(Reg::rcx, Reg::rcx);
  const uint32_t in_time = out.open_short(ShortBranch::if_rcx_zero);
  out.load(Reg::rcx, slot(TALLY_SPILL_RCX));
  const uint32_t field = out.open_jump();
  out.land(in_time);
  out.load(Reg::rcx, slot(TALLY_SPILL_RCX));
  return field;
}

// (spill rcx and r11)
// mov  %gs:LOG_POSITION, %rcx
// mov  %rsp, %gs:(%rcx)
// movl $packed, %gs:6(%rcx)
// (each clock and, for a call, the return address, by way of r11)
// lea  size(%rcx), %rcx
// mov  %rcx, %gs:LOG_POSITION
uint32_t emit_arrival_record(Assembler& out, const ArrivalRecord& record) {
  const BranchKind branch = Arrival{0, record.packed}.branch();
  if (!record.is_spilled) out.spill_both();
  out.load(Reg::r11, slot(clock_slot(0)));
  for (size_t part = 1; part < record.slots_per_clock; ++part) {
    out.load(Reg::rcx, slot(clock_slot(part)));
    out.load_address(Reg::r11, {.base = Reg::r11, .index = Reg::rcx});
  }
  out.load(Reg::rcx, slot(TALLY_LOG_POSITION));
  out.store(log_field(0), Reg::rsp);
  out.store_32(log_field(ArrivalLog::packed_at), record.packed);
  for (size_t clock = 0; clock < record.clocks; ++clock) {
    if (clock != 0) out.load(Reg::r11, slot(clock_slot(clock)));
    out.store(log_field(ArrivalLog::clock_at(clock)), Reg::r11);
  }
  if (branch == BranchKind::call) {
    out.load(Reg::r11, at(Reg::rsp));
    out.store(log_field(ArrivalLog::return_address_at(record.clocks)), Reg::r11);
  }
  out.add_without_flags(Reg::rcx, static_cast<int32_t>(ArrivalLog::record_size(record.clocks, branch)));
  out.store(slot(TALLY_LOG_POSITION), Reg::rcx);
  return emit_full_log_test(out, record.flags_are_dead);
}

}  // namespace tally::pmu::translate
