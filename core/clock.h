#pragma once

#include <cstdint>
#include <ctime>

namespace tally {

// CLOCK_MONOTONIC in nanoseconds: the clock of every timestamp in a trace.
inline uint64_t monotonic_now() {
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<uint64_t>(now.tv_sec) * 1'000'000'000 + now.tv_nsec;
}

}  // namespace tally
