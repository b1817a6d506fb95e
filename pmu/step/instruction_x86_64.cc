#include "pmu/step/instruction.h"

namespace tally::pmu::step {
namespace {

using Special = Instruction::Special;

constexpr uint16_t trap_flag = 0x100;

bool is_prefix(uint8_t byte) {
  constexpr std::string_view legacy = "\xf0\xf2\xf3\x2e\x36\x3e\x26\x64\x65\x66\x67";
  return (byte & 0xf0) == 0x40 || legacy.find(static_cast<char>(byte)) != std::string_view::npos;
}

bool condition_holds(unsigned condition, uint64_t flags) {
  const auto flag = [&](unsigned bit) { return (flags >> bit & 1) != 0; };
  const bool carry = flag(0), parity = flag(2), zero = flag(6), sign = flag(7), overflow = flag(11);
  const std::array<bool, 8> even = {
      overflow, carry, zero, carry || zero, sign, parity, sign != overflow, zero || sign != overflow};
  return even[condition >> 1 & 7] != ((condition & 1) != 0);
}

// loopne, loope, loop and jrcxz.
bool counted_jump_taken(uint8_t opcode, uint64_t count, uint64_t flags) {
  if (opcode == 0xe3) return count == 0;
  return count != 1 && (opcode == 0xe2 || condition_holds(opcode == 0xe1 ? 4 : 5, flags));
}

Flow unconditional_flow(uint8_t opcode, unsigned modrm_reg) {
  switch (opcode) {
    case 0xe8: return Flow::call;
    case 0xe9:
    case 0xeb: return Flow::jump;
    case 0xc2:
    case 0xc3:
    case 0xca:
    case 0xcb: return Flow::function_return;
    case 0xff:
      if (modrm_reg == 2 || modrm_reg == 3) return Flow::call;
      return modrm_reg == 4 || modrm_reg == 5 ? Flow::jump : Flow::plain;
    default: return Flow::plain;
  }
}

Special special_of(uint8_t opcode, uint8_t next, bool has_rep) {
  const bool is_string = (opcode >= 0xa4 && opcode <= 0xa7) || (opcode >= 0xaa && opcode <= 0xaf);
  if (is_string && has_rep) return Special::repeats;
  if ((opcode == 0x0f && next == 0x05) || (opcode == 0xcd && next == 0x80)) return Special::system_call;
  if (opcode == 0xcc || opcode == 0xf1 || (opcode == 0xcd && next == 0x03)) return Special::traps;
  if (opcode == 0x9d || opcode == 0xcf) return Special::pops_flags;
  return opcode == 0x9c ? Special::pushes_flags : Special::none;
}

}  // namespace

Instruction next_instruction(process::Task& task) {
  const user_regs_struct& registers = task.registers().raw;
  std::array<uint8_t, 16> code{};
  task.memory().read({registers.rip}, code);
  size_t at = 0;
  bool has_rep = false;
  uint64_t count = registers.rcx;
  for (; at < 14 && is_prefix(code[at]); ++at) {
    has_rep |= code[at] == 0xf2 || code[at] == 0xf3;
    if (code[at] == 0x67) count &= 0xffffffff;
  }
  const uint8_t opcode = code[at];
  const uint8_t next = code[at + 1];
  if ((opcode & 0xf0) == 0x70) return {Flow::conditional_jump, condition_holds(opcode, registers.eflags)};
  if (opcode == 0x0f && (next & 0xf0) == 0x80) return {Flow::conditional_jump, condition_holds(next, registers.eflags)};
  if ((opcode & 0xfc) == 0xe0) return {Flow::conditional_jump, counted_jump_taken(opcode, count, registers.eflags)};
  return {.flow = unconditional_flow(opcode, next >> 3 & 7),
          .special = special_of(opcode, next, has_rep),
          .marker = x86_region_marker(code),
          .memory = memory_use(code)};
}

bool StepDisguise::before_step(process::Task& /*task*/, const Instruction& /*instruction*/) { return false; }

void StepDisguise::after_step(process::Task& task, const Instruction& instruction) {
  if (instruction.special == Special::pops_flags) after_kernel(task);
  if (instruction.special != Special::pushes_flags || traps_itself_) return;
  const Address top = task.registers().sp();
  task.memory().write_value<uint16_t>(top, task.memory().read_value<uint16_t>(top).value_or(0) & ~trap_flag);
}

void StepDisguise::after_kernel(process::Task& task) { traps_itself_ = (task.registers().raw.eflags & trap_flag) != 0; }

// After a step over popf, the kernel takes the flag that it sets for each further step to be the program's own.
void StepDisguise::mend_flags(process::Task& task) const {
  const bool is_set = (task.registers().raw.eflags & trap_flag) != 0;
  if (is_set != traps_itself_) task.change_registers().raw.eflags ^= trap_flag;
}

}  // namespace tally::pmu::step
