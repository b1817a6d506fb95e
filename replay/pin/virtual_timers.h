#pragma once

#include <functional>
#include <map>

#include "core/process/task.h"
#include "replay/syscalls/call.h"

namespace tally::replay {

// Clocks and timers that go by the program's own progress. Times are in nanoseconds.
class VirtualTime {
 public:
  // Work advances every clock; waiting, all but those of CPU time.
  void work(uint64_t time) { worked_ += time; }
  void wait_until(uint64_t monotonic_time);
  uint64_t now(clockid_t clock) const;

  // Whether answer() will want the time.
  static bool concerns(const Call& call);
  // Performs the call, if it reads a clock or sets a timer.
  std::optional<int64_t> answer(process::Task& task, const Call& call);
  // Takes note of timers that the kernel has made, and pins the times in other results. `thread_of` gives real ids.
  void after_call(process::Task& task, const Call& call, const std::function<Tid(int)>& thread_of);

  std::optional<uint64_t> next_timer() const;
  // Signals for the timers that are due. Returns whether there were any.
  bool fire_timers();
  // If a timer sent this signal, makes it look as the kernel's would, and returns true.
  bool claim(Pid pid, siginfo_t& info);
  // At exec, interval timers stay.
  void drop_timers(Pid pid, bool keep_interval_timers);

 private:
  struct Timer {
    clockid_t clock = CLOCK_MONOTONIC;
    siginfo_t info{};             // no signal if si_signo is 0
    std::optional<Tid> thread;    // if the signal is not for the whole process
    std::optional<uint64_t> due;  // on CLOCK_MONOTONIC
    uint64_t interval = 0;
  };
  // The ids of POSIX timers, and below 0 those of the three interval timers.
  using TimerId = std::pair<Pid, int>;

  int64_t read_clock(const process::Memory& memory, const Call& call) const;
  Timer* interval_timer(Pid pid, int which);
  // The values are two struct timespec or, with a `unit` of a microsecond, two struct timeval.
  int64_t exchange(Timer* timer, const process::Memory& memory, Address new_value, Address old_value, uint64_t unit,
                   bool absolute = false);
  uint64_t time_left(const Timer& timer) const;

  uint64_t worked_ = 0;
  uint64_t waited_ = 0;
  std::map<TimerId, Timer> timers_;
  std::map<std::pair<Pid, int>, siginfo_t> sent_;  // by process and signal
};

}  // namespace tally::replay
