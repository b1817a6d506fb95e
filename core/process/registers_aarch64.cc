#include <array>

#include "core/process/registers.h"

namespace tally::process {

Address Registers::pc() const { return {raw.pc}; }
void Registers::set_pc(Address pc) { raw.pc = pc.value; }
Address Registers::sp() const { return {raw.sp}; }
void Registers::set_sp(Address sp) { raw.sp = sp.value; }
uint64_t Registers::function_argument(size_t index) const { return raw.regs[index]; }
uint64_t Registers::result() const { return raw.regs[0]; }
void Registers::set_result(uint64_t value) { raw.regs[0] = value; }
long Registers::syscall_number() const { return static_cast<long>(raw.regs[8]); }
uint64_t Registers::syscall_argument(size_t index) const { return raw.regs[index]; }
void Registers::set_syscall_argument(size_t index, uint64_t value) { raw.regs[index] = value; }

uint64_t Registers::dwarf_register(size_t number) const {
  if (number < 31) return raw.regs[number];
  return number == 31 ? raw.sp : raw.pc;
}

void Registers::prepare_syscall(long number, std::span<const uint64_t> arguments) {
  raw.regs[8] = number;
  for (size_t i = 0; i < arguments.size(); ++i) set_syscall_argument(i, arguments[i]);
}

Bytes syscall_instruction() {
  static constexpr std::array<uint8_t, 4> code = {0x01, 0x00, 0x00, 0xd4};
  return code;
}

}  // namespace tally::process
