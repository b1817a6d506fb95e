// Tally keeps the program's timerfds disarmed, and makes them readable when they are due on the virtual clock.
//
// It must not keep such a descriptor open, or an epoll set would go on reporting one that the program has closed. So it
// finds each again by a tag, which it stores as the interval of the disarmed timer.
#pragma once

#include <ctime>
#include <optional>

#include "core/fd.h"
#include "core/types.h"

namespace tally::replay {

struct TimerDescriptor {
  clockid_t clock = CLOCK_MONOTONIC;
  uint64_t tag = 0;
  uint64_t expirations = 0;  // that have yet to be read

  // Nothing if the descriptor is not a timerfd.
  static std::optional<TimerDescriptor> of(Pid pid, int descriptor);
};

// Disarms and tags it. False if this host does not let Tally reach the program's descriptors.
bool take_over_timer(Pid pid, int descriptor, uint64_t tag);
// False if the descriptor is no longer the timer with that tag.
bool expire_timer(Pid pid, int descriptor, uint64_t tag, uint64_t expirations);
// A descriptor of the process for the timer with that tag.
std::optional<int> find_timer(Pid pid, uint64_t tag);

}  // namespace tally::replay
