#include "pmu/translate/x86_64/rollback.h"

#include "pmu/translate/x86_64/branch_templates.h"

namespace tally::pmu::translate {
namespace {

uint64_t spilled(const uint8_t* area, uint32_t offset) { return load<uint64_t>(area + offset); }

void restore_both(const uint8_t* area, user_regs_struct& registers) {
  registers.rcx = spilled(area, TALLY_SPILL_RCX);
  registers.r11 = spilled(area, TALLY_SPILL_R11);
}

}  // namespace

void roll_back_rewrite(const Spills& spills, uint32_t offset, const uint8_t* area, process::Registers& registers) {
  user_regs_struct& raw = registers.raw;
  if (offset >= spills.rcx_from) raw.rcx = spilled(area, TALLY_SPILL_RCX);
  if (offset < spills.address_from) return;
  const uint64_t value = spilled(area, TALLY_SPILL_ADDRESS);
  switch (spills.address) {
    case Reg::rsi: raw.rsi = value; break;
    case Reg::rdi: raw.rdi = value; break;
    case Reg::rbp: raw.rbp = value; break;
    default: raw.rbx = value; break;
  }
}

void roll_back_last(Op op, uint32_t offset, uint32_t size, const uint8_t* area, process::Registers& registers) {
  user_regs_struct& raw = registers.raw;
  const bool has_spilled = offset >= 2 * Assembler::spill_size;
  switch (op) {
    case Op::call:
      if (offset != 0) raw.rsp += sizeof(Address);
      break;
    case Op::indirect_call:
      if (offset + indirect_call_tail_size >= size) raw.rsp += sizeof(Address);
      [[fallthrough]];
    case Op::indirect_jump:
      if (has_spilled) restore_both(area, raw);
      break;
    case Op::system_call:
      if (has_spilled) raw.rcx = spilled(area, TALLY_SPILL_RCX);
      // If the kernel is restarting the call, it has chosen the number, and that is never the trap's.
      if (has_spilled && raw.rax == TALLY_TRAP_SYSCALL) raw.rax = spilled(area, TALLY_SPILL_RAX);
      break;
    default: break;
  }
}

void finish_instruction(Op op, Address next, process::Registers& registers) {
  if (op == Op::system_call) registers.raw.rcx = next.value;
}

}  // namespace tally::pmu::translate
