// What a debugger wants to stop at, and what it is told of a stop.
#pragma once

#include "replay/replayer/replayer.h"

namespace tally::replay {

struct StopRequests {
  // Each with the bytecode of its conditions, of which one must hold. With none it always stops.
  std::map<Address, std::vector<std::string>> breakpoints;
  std::vector<Watch> watches;
  std::optional<std::set<long>> calls;  // the system calls to catch; empty for all

  bool operator==(const StopRequests&) const = default;
  bool empty() const { return breakpoints.empty() && watches.empty() && !calls; }
  // They refer to this object.
  Traps as_traps(uint64_t space, std::function<bool()> is_interrupted) const;
};

struct DebugStop {
  enum Kind : uint8_t {
    step,
    breakpoint,
    watchpoint,
    call_entry,
    call_return,
    signal,
    arrival,  // at a place that the user has named
    beginning,
    end,
  } kind = step;
  uint32_t thread = 0;
  int signal_number = SIGTRAP;
  std::string signal_info;  // a siginfo_t, or empty if the recording has none
  Watch watch;
  long call = 0;

  // For a trap or an interrupt.
  static DebugStop of(const ReplayStop& stop);
};

}  // namespace tally::replay
