// Makes sure that a thread gets somewhere under a timer that fires faster than the supervisor can deliver its signal.
//
// A delivery takes some stops, and so about a hundred microseconds. If the next signal is pending by the time that the
// handler returns, the program never runs again. So once that has happened twice in a row, the signal is blocked for a
// moment each time the thread goes back to its work. The kernel merges the expirations that it misses, as it does on a
// busy machine. Every system call stops meanwhile, and any stop ends the moment, so the program cannot see the mask.
#pragma once

#include "pmu/translate/supervisor/address_space.h"
#include "pmu/translate/supervisor/run_context.h"

namespace tally::pmu::translate {

class SignalThrottle {
 public:
  explicit SignalThrottle(process::Tracer& tracer) : tracer_(tracer) {}

  void note_signal(GuestThread& thread, const siginfo_t& info);
  // A handler has returned, or a signal has been discarded.
  void note_signal_done(const GuestThread& thread);
  // The thread must take a signal as soon as it is resumed.
  void skip_next(const GuestThread& thread) { states_[thread].is_due = false; }

  // Just before the thread goes into a cache.
  void begin(GuestThread& thread);
  // At its next stop. Returns the program's own mask, if that was not in force.
  std::optional<uint64_t> end(GuestThread& thread);
  bool is_active(const GuestThread& thread) { return states_[thread].own_mask.has_value(); }
  void forget(const GuestThread& thread) { states_.erase(thread); }

 private:
  struct State {
    uint64_t free_since = 0;  // when it could last take a signal and get on with its work
    Address resumed_at;       // and where
    unsigned crowded = 0;     // how many signals in a row have come too soon after that
    uint64_t signals = 0;     // which
    bool is_due = false;
    std::optional<uint64_t> own_mask;
  };

  process::Tracer& tracer_;
  PerThread<State> states_;
};

}  // namespace tally::pmu::translate
