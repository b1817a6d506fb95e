#pragma once

#include <functional>
#include <span>

#include "core/process/registers.h"

namespace tally::process {

// One reason to stop at a system call.
struct SeccompRule {
  long number = 0;
  // If `any_bits` is not 0, stop only when the low half of this argument has one of them set, and none of `no_bits`.
  unsigned argument = 0;
  uint32_t any_bits = 0;
  uint32_t no_bits = 0;

  // A number that stands for every call.
  static constexpr long any = -1;

  // `call` holds the registers at a call's entry.
  bool matches(const Registers& call) const {
    const uint64_t bits = call.syscall_argument(argument);
    return (number == any || number == call.syscall_number()) &&
           (any_bits == 0 || ((bits & any_bits) != 0 && (bits & no_bits) == 0));
  }
};

// A step for Command::before_exec. The program and its descendants then give Stop::seccomp at the calls that match,
// and run all others at full speed. The filter cannot be removed, and with no tracer those calls fail.
// A call never stops if its instruction ends within one of the `exempt` ranges, which must be below 4 GiB.
std::function<int()> stop_at_syscalls(std::span<const SeccompRule> rules, std::span<const AddressRange> exempt = {});

}  // namespace tally::process
