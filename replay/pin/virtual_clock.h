#pragma once

#include <functional>

#include "core/process/memory.h"
#include "replay/guest/time.h"
#include "replay/syscalls/call.h"

namespace tally::replay {

// Clocks that go by the program's own progress.
class VirtualClock {
 public:
  // The unit of times(2) and of the files in /proc.
  static constexpr uint64_t tick = 10 * one_millisecond;
  // What CLOCK_BOOTTIME reads when the program starts.
  static constexpr uint64_t first_uptime = 1000 * one_second;

  // At a speed of 200 percent, work takes twice the time.
  explicit VirtualClock(uint64_t speed) : speed_(speed) {}
  VirtualClock() = default;

  // Work advances every clock; waiting, all but those of CPU time.
  void work(uint64_t time) { worked_ = (work_ += time) * speed_ / 100; }
  void wait_until(uint64_t monotonic_time);
  uint64_t now(clockid_t clock) const;
  // Adds the work that is not yet known, before each reading. So no reading depends on when the last one was.
  std::function<void()> catch_up = [] {};

  // Performs the call, if all that it does is to read a clock.
  std::optional<int64_t> answer(const process::Memory& memory, const Call& call) const;

 private:
  uint64_t speed_ = 100;
  uint64_t work_ = 0;  // the time that it would take at the usual speed
  uint64_t worked_ = 0;
  uint64_t waited_ = 0;
};

// Stores an optional output of a call that is answered without the kernel, and returns the call's result.
template <typename T>
int64_t put_output(const process::Memory& memory, Address place, const T& value) {
  return !place || memory.write_value(place, value) ? 0 : -EFAULT;
}

}  // namespace tally::replay
