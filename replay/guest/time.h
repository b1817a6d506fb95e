// Times are in nanoseconds throughout replay/.
#pragma once

#include <cstdint>
#include <ctime>

namespace tally::replay {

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

inline uint64_t real_time(clockid_t clock) {
  timespec time{};
  ::clock_gettime(clock, &time);
  return to_nanoseconds(time.tv_sec, time.tv_nsec);
}

}  // namespace tally::replay
