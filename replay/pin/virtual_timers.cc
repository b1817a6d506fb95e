#include "replay/pin/virtual_time.h"

#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <sys/time.h>
#include <sys/times.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "replay/guest/wakeup_timer.h"

namespace tally::replay {
namespace {

// 2030-01-01 00:00 UTC: later than the files that the program finds, which tools such as make expect.
constexpr uint64_t first_date = 1'893'456'000 * one_second;
constexpr uint64_t first_uptime = 1000 * one_second;
constexpr uint64_t clock_tick = 10 * one_millisecond;

template <typename T>
int64_t put(const process::Memory& memory, Address place, const T& value) {
  return !place || memory.write_value(place, value) ? 0 : -EFAULT;
}

timeval to_timeval(uint64_t time) { return {to_timespec(time).tv_sec, to_timespec(time).tv_nsec / 1000}; }

}  // namespace

void VirtualTime::wait_until(uint64_t monotonic_time) {
  waited_ += std::max(monotonic_time, now(CLOCK_MONOTONIC)) - now(CLOCK_MONOTONIC);
}

uint64_t VirtualTime::now(clockid_t clock) const {
  if (clock < 0 || clock == CLOCK_PROCESS_CPUTIME_ID || clock == CLOCK_THREAD_CPUTIME_ID) return worked_;
  const bool is_date =
      clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE || clock == CLOCK_REALTIME_ALARM || clock == CLOCK_TAI;
  return (is_date ? first_date : first_uptime) + worked_ + waited_;
}

bool VirtualTime::concerns(const Call& call) {
  constexpr std::array numbers = {SYS_clock_gettime, SYS_gettimeofday,  SYS_time,        SYS_times,
                                  SYS_getrusage,     SYS_alarm,         SYS_setitimer,   SYS_getitimer,
                                  SYS_timer_settime, SYS_timer_gettime, SYS_clock_getres};
  return std::ranges::count(numbers, call.number) != 0;
}

std::optional<int64_t> VirtualTime::answer(process::Task& task, const Call& call) {
  if (!concerns(call)) return std::nullopt;
  const process::Memory& memory = task.memory();
  const auto posix_timer = [&] {
    const auto found = timers_.find({task.pid(), call.integer(0)});
    return found == timers_.end() || call.integer(0) < 0 ? nullptr : &found->second;
  };
  switch (call.number) {
    case SYS_alarm: {
      Timer& timer = *interval_timer(task.pid(), ITIMER_REAL);
      const uint64_t left = time_left(timer);
      const uint64_t seconds = static_cast<uint32_t>(call[0]);
      timer.due = seconds == 0 ? std::nullopt : std::optional(now(CLOCK_MONOTONIC) + seconds * one_second);
      timer.interval = 0;
      return left == 0 ? 0 : std::max<uint64_t>((left + one_second / 2) / one_second, 1);
    }
    case SYS_setitimer:
      return exchange(interval_timer(task.pid(), call.integer(0)), memory, call.pointer(1), call.pointer(2),
                      one_microsecond);
    case SYS_getitimer:
      return exchange(interval_timer(task.pid(), call.integer(0)), memory, {}, call.pointer(1), one_microsecond);
    case SYS_timer_settime:
      return exchange(posix_timer(), memory, call.pointer(2), call.pointer(3), 1, (call[1] & TIMER_ABSTIME) != 0);
    case SYS_timer_gettime: return exchange(posix_timer(), memory, {}, call.pointer(1), 1);
    default: return read_clock(memory, call);
  }
}

int64_t VirtualTime::read_clock(const process::Memory& memory, const Call& call) const {
  switch (call.number) {
    case SYS_clock_gettime:
    case SYS_clock_getres:
      if (call.integer(0) > CLOCK_TAI) return -EINVAL;
      return put(memory, call.pointer(1), to_timespec(call.number == SYS_clock_getres ? 1 : now(call.integer(0))));
    case SYS_gettimeofday:
      put(memory, call.pointer(1), uint64_t{0});
      return put(memory, call.pointer(0), to_timeval(now(CLOCK_REALTIME)));
    case SYS_time: {
      const time_t seconds = to_timespec(now(CLOCK_REALTIME)).tv_sec;
      return put(memory, call.pointer(0), seconds) == 0 ? seconds : -EFAULT;
    }
    case SYS_times:
      put(memory, call.pointer(0), tms{static_cast<clock_t>(worked_ / clock_tick)});
      return static_cast<int64_t>(now(CLOCK_MONOTONIC) / clock_tick);
    default: return put(memory, call.pointer(1), rusage{to_timeval(call.integer(0) == RUSAGE_CHILDREN ? 0 : worked_)});
  }
}

void VirtualTime::after_call(process::Task& task, const Call& call, const std::function<Tid(int)>& thread_of) {
  const process::Memory& memory = task.memory();
  if (call.number == SYS_wait4) put(memory, call.pointer(3), rusage{});
  if (call.number == SYS_waitid) put(memory, call.pointer(4), rusage{});
  if (call.number == SYS_timer_delete) timers_.erase({task.pid(), call.integer(0)});
  if (call.number == SYS_sysinfo) {
    const auto real = memory.read_value<struct sysinfo>(call.pointer(0)).value();
    const struct sysinfo pinned = {.uptime = to_timespec(now(CLOCK_BOOTTIME)).tv_sec,
                                   .totalram = real.totalram,
                                   .freeram = real.totalram / 2,
                                   .procs = 1,
                                   .mem_unit = real.mem_unit};
    put(memory, call.pointer(0), pinned);
  }
  if (call.number != SYS_timer_create) return;
  const int id = memory.read_value<int>(call.pointer(2)).value_or(0);
  const auto event = memory.read_value<sigevent>(call.pointer(1)).value_or(sigevent{{.sival_int = id}, SIGALRM});
  Timer& timer = timers_[{task.pid(), id}] = {call.integer(0)};
  timer.info.si_signo = event.sigev_notify == SIGEV_NONE ? 0 : event.sigev_signo;
  timer.info.si_code = SI_TIMER;
  timer.info.si_timerid = id;
  timer.info.si_value = event.sigev_value;
  if (event.sigev_notify == SIGEV_THREAD_ID) timer.thread = thread_of(event._sigev_un._tid);
}

VirtualTime::Timer* VirtualTime::interval_timer(Pid pid, int which) {
  constexpr std::array signals = {SIGALRM, SIGVTALRM, SIGPROF};
  if (which < 0 || which >= std::ssize(signals)) return nullptr;
  Timer& timer = timers_[{pid, -1 - which}];
  timer.info.si_signo = signals[which];
  timer.info.si_code = SI_KERNEL;
  return &timer;
}

uint64_t VirtualTime::time_left(const Timer& timer) const {
  return timer.due ? std::max(*timer.due, now(CLOCK_MONOTONIC) + one_microsecond) - now(CLOCK_MONOTONIC) : 0;
}

int64_t VirtualTime::exchange(Timer* timer, const process::Memory& memory, Address new_value, Address old_value,
                              uint64_t unit, bool absolute) {
  if (timer == nullptr) return -EINVAL;
  itimerspec old{to_timespec(timer->interval), to_timespec(time_left(*timer))};
  for (timespec* time : {&old.it_interval, &old.it_value}) time->tv_nsec /= static_cast<long>(unit);
  if (new_value) {
    const std::optional<itimerspec> wanted = memory.read_value<itimerspec>(new_value);
    if (!wanted) return -EFAULT;
    for (const timespec& time : {wanted->it_interval, wanted->it_value}) {
      if (time.tv_sec < 0 || static_cast<uint64_t>(time.tv_nsec) >= one_second / unit) return -EINVAL;
    }
    const uint64_t value = to_nanoseconds(wanted->it_value.tv_sec, wanted->it_value.tv_nsec * unit);
    const uint64_t start = absolute ? std::min(now(timer->clock), value) : 0;
    timer->due = value == 0 ? std::nullopt : std::optional(now(CLOCK_MONOTONIC) + (value - start));
    timer->interval = to_nanoseconds(wanted->it_interval.tv_sec, wanted->it_interval.tv_nsec * unit);
  }
  return put(memory, old_value, old);
}

std::optional<uint64_t> VirtualTime::next_timer() const {
  std::optional<uint64_t> next;
  for (const auto& [id, timer] : timers_) {
    if (timer.due) next = std::min(next.value_or(*timer.due), *timer.due);
  }
  return next;
}

// The signal goes through the kernel, which knows who blocks it and who waits for it.
bool VirtualTime::fire_timers() {
  const uint64_t time = now(CLOCK_MONOTONIC);
  bool fired = false;
  for (auto& [id, timer] : timers_) {
    if (!timer.due || *timer.due > time) continue;
    if (timer.interval == 0) {
      timer.due.reset();
    } else {
      *timer.due += ((time - *timer.due) / timer.interval + 1) * timer.interval;
    }
    if (timer.info.si_signo == 0) continue;
    fired = true;
    sent_[{id.first, timer.info.si_signo}] = timer.info;
    if (timer.thread) {
      ::syscall(SYS_rt_tgsigqueueinfo, raw(id.first), raw(*timer.thread), timer.info.si_signo, &timer.info);
    } else if (timer.info.si_code == SI_TIMER) {
      ::syscall(SYS_rt_sigqueueinfo, raw(id.first), timer.info.si_signo, &timer.info);
    } else {
      ::kill(raw(id.first), timer.info.si_signo);
    }
  }
  return fired;
}

bool VirtualTime::claim(Pid pid, siginfo_t& info) {
  if (info.si_code == SI_TIMER) return true;
  const auto found = sent_.find({pid, info.si_signo});
  if (found == sent_.end() || info.si_code != SI_USER || info.si_pid != ::getpid()) return false;
  info = found->second;
  return true;
}

void VirtualTime::drop_timers(Pid pid, bool keep_interval_timers) {
  std::erase_if(timers_, [&](const auto& entry) {
    return entry.first.first == pid && (entry.first.second >= 0 || !keep_interval_timers);
  });
}

}  // namespace tally::replay
