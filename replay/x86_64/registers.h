// The general registers, beyond what process::Registers offers.
#pragma once

#include <optional>
#include <vector>

#include "core/process/registers.h"

namespace tally::replay {

struct NamedRegister {
  const char* name;
  unsigned long long user_regs_struct::* member;

  uint64_t in(const process::Registers& registers) const { return registers.raw.*member; }
};

// The sixteen general registers and rip, in gdb's order.
std::span<const NamedRegister> general_registers();
// Those and the thread pointer.
std::vector<NamedRegister> displayed_registers();
// Those that do not have the same value in both. The flags are left out, since counting changes dead ones.
std::vector<NamedRegister> differing_registers(const process::Registers& one, const process::Registers& other,
                                               bool in_call);

// Copies the general registers, the flags and the segment bases. The result is not inside any system call.
void copy_registers(const process::Registers& from, process::Registers& to);
uint64_t thread_pointer(const process::Registers& registers);
// As arch_prctl does for that operation.
void set_segment_base(process::Registers& registers, uint64_t operation, uint64_t base);
// At the entry to a system call, chooses the one that the kernel will make.
void set_syscall_number(process::Registers& registers, long number);
// The syscall instruction copies the flags to r11, and dead flags differ with the counters that are in the code.
void hide_saved_flags(process::Registers& registers);

// As a recording stores them. Nothing if the size is wrong.
Bytes encode_registers(const process::Registers& registers);
std::optional<process::Registers> decode_registers(Bytes bytes);

}  // namespace tally::replay
