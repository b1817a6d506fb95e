#pragma once

#include <cstdint>
#include <ctime>

namespace tally::replay {

// Breaks the calling thread's Supervisor::wait() with wakeup events.
class WakeupTimer {
 public:
  WakeupTimer();
  WakeupTimer(const WakeupTimer&) = delete;
  WakeupTimer& operator=(const WakeupTimer&) = delete;
  ~WakeupTimer();

  // In nanoseconds. It repeats, since one that rings just before a wait begins is missed. A `first` of 0 stops it.
  void arm(uint64_t first, uint64_t every) const;

 private:
  timer_t timer_{};
};

inline constexpr uint64_t one_microsecond = 1000;
inline constexpr uint64_t one_millisecond = 1'000'000;
inline constexpr uint64_t one_second = 1'000'000'000;

constexpr timespec to_timespec(uint64_t nanoseconds) {
  return {static_cast<time_t>(nanoseconds / one_second), static_cast<long>(nanoseconds % one_second)};
}

// Times beyond a century are cut to that, so that sums cannot overflow.
constexpr uint64_t to_nanoseconds(uint64_t seconds, uint64_t nanoseconds) {
  constexpr uint64_t century = 3'155'760'000;
  return (seconds < century ? seconds : century) * one_second + nanoseconds;
}

}  // namespace tally::replay
