#include "replay/pin/virtual_timers.h"

#include <sys/time.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>

#include "core/error.h"
#include "replay/pin/timer_descriptors.h"

namespace tally::replay {
namespace {

bool is_valid_setting(const itimerspec& setting, uint64_t unit) {
  return std::ranges::all_of(std::array{setting.it_interval, setting.it_value}, [&](const timespec& time) {
    return time.tv_sec >= 0 && static_cast<uint64_t>(time.tv_nsec) < one_second / unit;
  });
}

}  // namespace

std::optional<int64_t> VirtualTimers::answer(process::Task& task, const Call& call) {
  const process::Memory& memory = task.memory();
  const Id posix_timer{task.pid(), Id::posix, call.integer(0)};
  switch (call.number) {
    case SYS_alarm: return set_alarm(task.pid(), static_cast<uint32_t>(call[0]));
    case SYS_setitimer:
      return exchange(interval_timer(task.pid(), call.integer(0)), memory,
                      {call.pointer(1), call.pointer(2), one_microsecond});
    case SYS_getitimer:
      return exchange(interval_timer(task.pid(), call.integer(0)), memory, {{}, call.pointer(1), one_microsecond});
    case SYS_timer_settime:
      return exchange(posix_timer, memory, {call.pointer(2), call.pointer(3), 1, (call[1] & TIMER_ABSTIME) != 0});
    case SYS_timer_gettime: return exchange(posix_timer, memory, {{}, call.pointer(1)});
    case SYS_timerfd_settime:
      if ((call.integer(1) & ~(TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET)) != 0 || call[2] == 0) return std::nullopt;
      return use_descriptor(task, call.integer(0),
                            {call.pointer(2), call.pointer(3), 1, (call[1] & TFD_TIMER_ABSTIME) != 0});
    case SYS_timerfd_gettime: return use_descriptor(task, call.integer(0), {{}, call.pointer(1)});
    default: return std::nullopt;
  }
}

int64_t VirtualTimers::set_alarm(Pid pid, uint64_t seconds) {
  const Id id = interval_timer(pid, ITIMER_REAL).value();
  const uint64_t left = time_left(timers_.at(id));
  set_due(id, seconds == 0 ? std::nullopt : std::optional(clock_.now(CLOCK_MONOTONIC) + seconds * one_second));
  timers_.at(id).interval = 0;
  return left == 0 ? 0 : std::max<int64_t>(static_cast<int64_t>((left + one_second / 2) / one_second), 1);
}

std::optional<VirtualTimers::Id> VirtualTimers::interval_timer(Pid pid, int which) {
  constexpr std::array signals = {SIGALRM, SIGVTALRM, SIGPROF};
  if (which < 0 || which >= std::ssize(signals)) return std::nullopt;
  const Id id{pid, Id::interval, which};
  timers_[id].info.si_signo = signals[which];
  timers_[id].info.si_code = SI_KERNEL;
  return id;
}

std::optional<int64_t> VirtualTimers::use_descriptor(process::Task& task, int descriptor, const Exchange& request) {
  const std::optional<TimerDescriptor> found = TimerDescriptor::of(task.pid(), descriptor);
  if (!found) return std::nullopt;
  Id id{{}, Id::descriptor, static_cast<int64_t>(found->tag)};
  if (!request.new_value)
    return timers_.contains(id) ? std::optional(exchange(id, task.memory(), request)) : std::nullopt;

  const std::optional<itimerspec> wanted = task.memory().read_value<itimerspec>(request.new_value);
  if (!wanted || !is_valid_setting(*wanted, 1)) return std::nullopt;
  if (!timers_.contains(id)) id.number = ++last_tag_;
  if (take_over_timer(task.pid(), descriptor, id.number)) {
    timers_[id].clock = found->clock;
    timers_[id].last_seen = {task.pid(), descriptor};
    return exchange(id, task.memory(), request);
  }
  // The kernel keeps this timer, so a deadline must be moved to the real clock.
  inputs_.add("a timer descriptor (timerfd_settime)");
  const uint64_t deadline = to_nanoseconds(wanted->it_value.tv_sec, wanted->it_value.tv_nsec);
  if (request.absolute && deadline != 0) {
    const uint64_t left = deadline - std::min(deadline, clock_.now(found->clock));
    patches_.patch_value(task, request.new_value + offsetof(itimerspec, it_value),
                         to_timespec(real_time(found->clock) + left));
  }
  return std::nullopt;
}

int64_t VirtualTimers::exchange(std::optional<Id> id, const process::Memory& memory, const Exchange& request) {
  if (!id || !timers_.contains(*id)) return -EINVAL;
  Timer& timer = timers_.at(*id);
  const uint64_t unit = request.unit;
  itimerspec old{to_timespec(timer.interval), to_timespec(time_left(timer))};
  for (timespec* time : {&old.it_interval, &old.it_value}) time->tv_nsec /= static_cast<long>(unit);
  if (request.new_value) {
    const std::optional<itimerspec> wanted = memory.read_value<itimerspec>(request.new_value);
    if (!wanted) return -EFAULT;
    if (!is_valid_setting(*wanted, unit)) return -EINVAL;
    const uint64_t value = to_nanoseconds(wanted->it_value.tv_sec, wanted->it_value.tv_nsec * unit);
    const uint64_t start = request.absolute ? std::min(clock_.now(timer.clock), value) : 0;
    set_due(*id, value == 0 ? std::nullopt : std::optional(clock_.now(CLOCK_MONOTONIC) + (value - start)));
    timer.interval = to_nanoseconds(wanted->it_interval.tv_sec, wanted->it_interval.tv_nsec * unit);
  }
  return put_output(memory, request.old_value, old);
}

uint64_t VirtualTimers::time_left(const Timer& timer) const {
  const uint64_t now = clock_.now(CLOCK_MONOTONIC);
  return timer.due ? std::max(*timer.due, now + one_microsecond) - now : 0;
}

void VirtualTimers::after_call(process::Task& task, const Call& call) {
  if (call.number == SYS_timer_delete) erase({task.pid(), Id::posix, call.integer(0)});
  if (call.number != SYS_timer_create) return;
  const process::Memory& memory = task.memory();
  const int number = memory.read_value<int>(call.pointer(2)).value_or(0);
  const auto event = memory.read_value<sigevent>(call.pointer(1)).value_or(sigevent{{.sival_int = number}, SIGALRM});
  Timer& timer = timers_[{task.pid(), Id::posix, number}] = {call.integer(0)};
  timer.info.si_signo = event.sigev_notify == SIGEV_NONE ? 0 : event.sigev_signo;
  timer.info.si_code = SI_TIMER;
  timer.info.si_timerid = number;
  timer.info.si_value = event.sigev_value;
  if (event.sigev_notify == SIGEV_THREAD_ID) timer.thread = Tid{ids_.real(event._sigev_un._tid)};
}

void VirtualTimers::after_exec(Pid pid) { erase_from({pid, Id::posix, INT64_MIN}); }

void VirtualTimers::remove_process(Pid pid) {
  processes_.erase(pid);
  erase_from({pid, Id::interval, INT64_MIN});
  sent_.erase(sent_.lower_bound({pid, 0}), sent_.upper_bound({pid, NSIG}));
}

// Up to the last timer of that process.
void VirtualTimers::erase_from(const Id& first) {
  for (auto at = timers_.lower_bound(first); at != timers_.end() && at->first.pid == first.pid;) erase(Id(at++->first));
}

void VirtualTimers::erase(const Id& id) {
  if (timers_.contains(id)) set_due(id, std::nullopt);
  timers_.erase(id);
}

void VirtualTimers::set_due(const Id& id, std::optional<uint64_t> due) {
  if (const auto old = std::exchange(timers_.at(id).due, due)) by_due_.erase({*old, id});
  if (due) by_due_.emplace(*due, id);
}

std::optional<uint64_t> VirtualTimers::next_due() const {
  return by_due_.empty() ? std::nullopt : std::optional(by_due_.begin()->first);
}

std::vector<Pid> VirtualTimers::fire() {
  const uint64_t now = clock_.now(CLOCK_MONOTONIC);
  std::vector<Pid> processes;
  while (!by_due_.empty() && by_due_.begin()->first <= now) {
    const auto [due, id] = *by_due_.begin();
    const Timer& timer = timers_.at(id);
    const uint64_t expirations = timer.interval == 0 ? 1 : (now - due) / timer.interval + 1;
    set_due(id, timer.interval == 0 ? std::nullopt : std::optional(due + expirations * timer.interval));
    if (id.kind != Id::descriptor) {
      if (timer.info.si_signo != 0) send_signal(processes.emplace_back(id.pid), timer);
    } else if (expire_descriptor(id, expirations)) {
      processes.push_back(timer.last_seen.first);
    } else {
      erase(id);
    }
  }
  return processes;
}

// The signal goes through the kernel, which knows who blocks it and who waits for it.
void VirtualTimers::send_signal(Pid pid, const Timer& timer) {
  const int signal = timer.info.si_signo;
  sent_[{pid, signal}] = timer.info;
  long result = 0;
  if (timer.thread) {
    result = ::syscall(SYS_rt_tgsigqueueinfo, raw(pid), raw(*timer.thread), signal, &timer.info);
  } else if (timer.info.si_code == SI_TIMER) {
    result = ::syscall(SYS_rt_sigqueueinfo, raw(pid), signal, &timer.info);
  } else {
    result = ::kill(raw(pid), signal);
  }
  // A full queue holds this timer's signal already.
  if (result != 0 && errno != ESRCH && errno != EAGAIN) throw os_error(errno, "send the signal of a timer");
}

// False if no process has it open any more.
bool VirtualTimers::expire_descriptor(const Id& id, uint64_t expirations) {
  std::pair<Pid, int>& place = timers_.at(id).last_seen;
  if (expire_timer(place.first, place.second, id.number, expirations)) return true;
  for (const Pid pid : processes_) {
    const std::optional<int> descriptor = find_timer(pid, id.number);
    if (!descriptor) continue;
    place = {pid, *descriptor};
    return expire_timer(pid, *descriptor, id.number, expirations);
  }
  return false;
}

bool VirtualTimers::claim(Pid pid, siginfo_t& info) const {
  if (info.si_code == SI_TIMER) return true;
  const auto found = sent_.find({pid, info.si_signo});
  if (found == sent_.end() || info.si_code != SI_USER || info.si_pid != ::getpid()) return false;
  info = found->second;
  return true;
}

}  // namespace tally::replay
