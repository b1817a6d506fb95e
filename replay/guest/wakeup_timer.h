#pragma once

#include "replay/guest/time.h"

namespace tally::replay {

// Breaks the calling thread's Supervisor::wait() with wakeup events.
class WakeupTimer {
 public:
  WakeupTimer();
  WakeupTimer(const WakeupTimer&) = delete;
  WakeupTimer& operator=(const WakeupTimer&) = delete;
  ~WakeupTimer();

  // In nanoseconds. It repeats, since one that fires just before a wait begins is missed. A `first` of 0 stops it.
  void arm(uint64_t first, uint64_t every) const;

 private:
  timer_t timer_{};
};

}  // namespace tally::replay
