#include <sys/ptrace.h>
#include <sys/user.h>

#include <cerrno>
#include <utility>

#include "pmu/virtual/ptrace/debug_registers.h"

namespace tally::pmu::vpmu {
namespace {

constexpr size_t debug_register_offset(size_t number) { return offsetof(user, u_debugreg) + number * sizeof(uint64_t); }

}  // namespace

int DebugRegisters::write(Tid tid, size_t number, uint64_t value) {
  if (number != status && ::ptrace(PTRACE_POKEUSER, raw(tid), debug_register_offset(number), value) != 0) return errno;
  values_.at(number) = value;
  return 0;
}

// The control register has two bits that enable each slot and, from bit 16, four that say what it watches.
std::optional<Address> DebugRegisters::breakpoint(size_t slot) const {
  const bool is_enabled = (values_[control] >> 2 * slot & 3) != 0;
  const bool is_on_execution = (values_[control] >> (16 + 4 * slot) & 3) == 0;
  return is_enabled && is_on_execution ? std::optional(Address{values_[slot]}) : std::nullopt;
}

uint64_t DebugRegisters::breakpoints_at(Address address) const {
  uint64_t bits = 0;
  for (size_t slot = 0; slot < slots; ++slot) bits |= breakpoint(slot) == address ? 1U << slot : 0;
  return bits;
}

bool DebugRegisters::collect_hits(Tid tid) {
  if (values_[control] == 0) return false;
  const long real = ::ptrace(PTRACE_PEEKUSER, raw(tid), debug_register_offset(status), 0);
  const uint64_t bits = real == -1 ? 0 : real & ((1U << slots) - 1);
  hits_ |= bits;
  return bits != 0;
}

void DebugRegisters::show_trap(bool by_step) {
  constexpr uint64_t stepped = 1 << 14;
  values_[status] = idle_status | std::exchange(hits_, 0) | (by_step ? stepped : 0);
}

}  // namespace tally::pmu::vpmu
