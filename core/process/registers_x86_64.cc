#include <array>

#include "core/process/registers.h"

namespace tally::process {
namespace {

using R = user_regs_struct;
constexpr std::array function_arguments = {&R::rdi, &R::rsi, &R::rdx, &R::rcx, &R::r8, &R::r9};
constexpr std::array syscall_arguments = {&R::rdi, &R::rsi, &R::rdx, &R::r10, &R::r8, &R::r9};
constexpr std::array dwarf_order = {&R::rax, &R::rdx, &R::rcx, &R::rbx, &R::rsi, &R::rdi, &R::rbp, &R::rsp, &R::r8,
                                    &R::r9,  &R::r10, &R::r11, &R::r12, &R::r13, &R::r14, &R::r15, &R::rip};

}  // namespace

Address Registers::pc() const { return {raw.rip}; }
void Registers::set_pc(Address pc) { raw.rip = pc.value; }
Address Registers::sp() const { return {raw.rsp}; }
void Registers::set_sp(Address sp) { raw.rsp = sp.value; }
uint64_t Registers::function_argument(size_t index) const { return raw.*function_arguments.at(index); }
uint64_t Registers::result() const { return raw.rax; }
void Registers::set_result(uint64_t value) { raw.rax = value; }
long Registers::syscall_number() const { return static_cast<long>(raw.orig_rax); }
uint64_t Registers::syscall_argument(size_t index) const { return raw.*syscall_arguments.at(index); }
void Registers::set_syscall_argument(size_t index, uint64_t value) { raw.*syscall_arguments.at(index) = value; }
uint64_t Registers::dwarf_register(size_t number) const { return raw.*dwarf_order.at(number); }

void Registers::prepare_syscall(long number, std::span<const uint64_t> arguments) {
  raw.rax = number;
  // Otherwise the kernel could take the new registers for those of an interrupted call, and restart it.
  raw.orig_rax = -1;
  for (size_t i = 0; i < arguments.size(); ++i) set_syscall_argument(i, arguments[i]);
}

Bytes syscall_instruction() {
  static constexpr std::array<uint8_t, 2> code = {0x0f, 0x05};
  return code;
}

}  // namespace tally::process
