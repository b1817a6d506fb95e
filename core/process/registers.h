#pragma once

#include <sys/user.h>

#include "core/types.h"

namespace tally::process {

// A thread's general registers, with the few views that code for any architecture needs.
struct Registers {
  user_regs_struct raw{};

  Address pc() const;
  void set_pc(Address pc);
  Address sp() const;
  void set_sp(Address sp);
  // At the entry to a function, its integer argument `index` (0 to 5); after its return, its result.
  uint64_t function_argument(size_t index) const;
  uint64_t result() const;
  void set_result(uint64_t value);

  // Valid at the entry to a system call.
  long syscall_number() const;
  uint64_t syscall_argument(size_t index) const;
  void set_syscall_argument(size_t index, uint64_t value);
  // Readies the registers for a system call instruction that has yet to run.
  void prepare_syscall(long number, std::span<const uint64_t> arguments);

  // By DWARF number, from 0 to below dwarf_register_count.
  uint64_t dwarf_register(size_t number) const;
#if defined(__x86_64__)
  static constexpr size_t dwarf_register_count = 17;
#else
  static constexpr size_t dwarf_register_count = 33;
#endif
};

// The machine code of this architecture's system call instruction.
Bytes syscall_instruction();

}  // namespace tally::process
