#pragma once

#include "replay/guest/thread_events.h"

namespace tally::replay {

// A Supervisor's lazy clocks. Without them the program runs faster, and each reading is slow; so they are started for a
// thread once it has been read too often. The readings are the same either way.
class Clocks {
 public:
  // Returns the clock's number.
  size_t add(pmu::translate::SupervisorOptions& options, events::Portable event, bool has_deadlines = true);
  // Only the events that were added are sure to be filled in.
  pmu::SoftwareCounts read(GuestThread& thread);
  // For a clock that runs, and has deadlines: the word in the thread's process that counts down, and its value.
  static std::pair<Address, uint64_t> countdown_of(GuestThread& thread, size_t clock);

 private:
  struct Expense {
    uint64_t since = 0;
    uint64_t spent = 0;
  };

  std::vector<std::pair<events::Portable, size_t>> clocks_;
  std::map<size_t, Expense> expenses_;  // by thread
};

// What recording and replay both ask of a Supervisor, so that both see the same memory and the same stops.
struct ReplayClocks : Clocks {
  size_t instructions = 0;
  size_t ticks = 0;
  bool has_tick_deadlines = false;  // set by the replayer, unless a simulated counter sets them

  void prepare(pmu::translate::SupervisorOptions& options, bool stops_at_ticks);
};

}  // namespace tally::replay
