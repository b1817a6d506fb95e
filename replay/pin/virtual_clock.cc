#include "replay/pin/virtual_clock.h"

#include <sys/resource.h>
#include <sys/times.h>

#include <algorithm>

namespace tally::replay {
namespace {

// 2030-01-01 00:00 UTC: later than the files that the program finds, which tools such as make expect.
constexpr uint64_t first_date = 1'893'456'000 * one_second;

timeval to_timeval(uint64_t time) { return {to_timespec(time).tv_sec, to_timespec(time).tv_nsec / 1000}; }

}  // namespace

void VirtualClock::wait_until(uint64_t monotonic_time) {
  waited_ += std::max(monotonic_time, now(CLOCK_MONOTONIC)) - now(CLOCK_MONOTONIC);
}

uint64_t VirtualClock::now(clockid_t clock) const {
  catch_up();
  if (clock < 0 || clock == CLOCK_PROCESS_CPUTIME_ID || clock == CLOCK_THREAD_CPUTIME_ID) return worked_;
  const bool is_date =
      clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE || clock == CLOCK_REALTIME_ALARM || clock == CLOCK_TAI;
  return (is_date ? first_date : first_uptime) + worked_ + waited_;
}

std::optional<int64_t> VirtualClock::answer(const process::Memory& memory, const Call& call) const {
  switch (call.number) {
    case SYS_clock_gettime:
      if (call.integer(0) > CLOCK_TAI) return -EINVAL;
      return call[1] == 0 ? -EFAULT : put_output(memory, call.pointer(1), to_timespec(now(call.integer(0))));
    case SYS_clock_getres:
      return call.integer(0) > CLOCK_TAI ? -EINVAL : put_output(memory, call.pointer(1), to_timespec(1));
    case SYS_gettimeofday:
      if (put_output(memory, call.pointer(0), to_timeval(now(CLOCK_REALTIME))) != 0) return -EFAULT;
      return put_output(memory, call.pointer(1), uint64_t{0});
    case SYS_time: {
      const time_t seconds = to_timespec(now(CLOCK_REALTIME)).tv_sec;
      return put_output(memory, call.pointer(0), seconds) == 0 ? seconds : -EFAULT;
    }
    case SYS_times:
      if (put_output(memory, call.pointer(0), tms{static_cast<clock_t>(worked_ / tick)}) != 0) return -EFAULT;
      return static_cast<int64_t>(now(CLOCK_MONOTONIC) / tick);
    case SYS_getrusage:
      if (call.integer(0) < RUSAGE_CHILDREN || call.integer(0) > RUSAGE_THREAD) return -EINVAL;
      return put_output(memory, call.pointer(1), rusage{to_timeval(call.integer(0) == RUSAGE_CHILDREN ? 0 : worked_)});
    default: return std::nullopt;
  }
}

}  // namespace tally::replay
