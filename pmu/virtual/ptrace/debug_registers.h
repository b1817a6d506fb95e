// A tracee's debug registers. The real ones hold the same, and so watch the data that translated code uses. They cannot
// see it run the program's instructions, so breakpoints need probes too. Tally's own single steps change the real
// status register, so that one is kept here.
#pragma once

#include <array>
#include <optional>

#include "core/types.h"

namespace tally::pmu::vpmu {

class DebugRegisters {
 public:
  static constexpr size_t count = 8;
  static constexpr size_t slots = 4;

  uint64_t read(size_t number) const { return values_.at(number); }
  // Returns 0 or an errno.
  int write(Tid tid, size_t number, uint64_t value);
  // The address of that slot, if it has a breakpoint on execution.
  std::optional<Address> breakpoint(size_t slot) const;
  // A bit for each slot that has a breakpoint there.
  uint64_t breakpoints_at(Address address) const;

  // At a real debug trap: notes which slots have caused it. Returns whether any has.
  bool collect_hits(Tid tid);
  void add_hits(uint64_t bits) { hits_ |= bits; }
  // Sets the status register for a trap that the tracer is told of.
  void show_trap(bool by_step);

 private:
  static constexpr size_t status = 6, control = 7;
  static constexpr uint64_t idle_status = 0xffff'0ff0;

  std::array<uint64_t, count> values_{0, 0, 0, 0, 0, 0, idle_status, 0};
  uint64_t hits_ = 0;
};

}  // namespace tally::pmu::vpmu
