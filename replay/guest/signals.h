#pragma once

#include "core/process/task.h"

namespace tally::replay {

// The kernel's view of one thread's signals.
struct SignalState {
  uint64_t pending = 0;  // for the thread or its process
  uint64_t blocked = 0;
  uint64_t ignored = 0;
  uint64_t caught = 0;

  static SignalState of(Tid tid);

  bool has_deliverable() const { return (pending & ~blocked) != 0; }
  // Whether delivery would do nothing.
  bool ignores(int signal) const;
  // Whether delivery would suspend the process.
  bool stops_on(int signal) const;
};

// Whether an instruction raised it, so that it comes again whenever that instruction runs in the same state.
bool is_fault(const siginfo_t& info);
// Whether si_pid names a process.
bool has_sender(const siginfo_t& info);

}  // namespace tally::replay
