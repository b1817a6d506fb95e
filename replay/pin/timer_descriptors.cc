#include "replay/pin/timer_descriptors.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "core/error.h"
#include "core/files.h"
#include "core/text.h"

namespace tally::replay {
namespace {

// TFD_IOC_SET_TICKS, whose header clashes with the C library's.
constexpr unsigned long set_expirations = _IOW('T', 0, uint64_t);

Fd borrow_descriptor(Pid pid, int descriptor) {
  const Fd process(static_cast<int>(::syscall(SYS_pidfd_open, raw(pid), 0)));
  return Fd(static_cast<int>(::syscall(SYS_pidfd_getfd, process.get(), descriptor, 0)));
}

}  // namespace

std::optional<TimerDescriptor> TimerDescriptor::of(Pid pid, int descriptor) {
  const std::string info = try_read_file(fmt::format("/proc/{}/fdinfo/{}", pid, descriptor)).value_or("");
  const auto number = [&](std::string_view name) { return parse_unsigned(find_field(info, name).value_or(""), 10); };
  // "(SECONDS, NANOSECONDS)"
  const std::string_view interval = find_field(info, "it_interval").value_or("");
  if (!number("clockid") || interval.empty()) return std::nullopt;
  return TimerDescriptor{static_cast<clockid_t>(*number("clockid")),
                         parse_unsigned(interval.substr(1, interval.find(',') - 1), 10).value_or(0),
                         number("ticks").value_or(0)};
}

bool take_over_timer(Pid pid, int descriptor, uint64_t tag) {
  const Fd timer = borrow_descriptor(pid, descriptor);
  const itimerspec disarmed{.it_interval = {static_cast<time_t>(tag)}};
  // The ioctl exists only in a kernel with CONFIG_CHECKPOINT_RESTORE. Given no pointer, it then fails with EFAULT.
  return timer && ::ioctl(timer.get(), set_expirations, nullptr) != 0 && errno == EFAULT &&
         ::timerfd_settime(timer.get(), 0, &disarmed, nullptr) == 0;
}

bool expire_timer(Pid pid, int descriptor, uint64_t tag, uint64_t expirations) {
  const std::optional<TimerDescriptor> timer = TimerDescriptor::of(pid, descriptor);
  if (!timer || timer->tag != tag) return false;
  expirations += timer->expirations;
  const Fd borrowed = borrow_descriptor(pid, descriptor);
  if (!borrowed && !TimerDescriptor::of(pid, descriptor)) return false;
  check_os(::ioctl(borrowed.get(), set_expirations, &expirations), "expire a timer of process {}", pid);
  return true;
}

std::optional<int> find_timer(Pid pid, uint64_t tag) {
  for (const std::string& name : list_directory(fmt::format("/proc/{}/fd", pid))) {
    const auto descriptor = static_cast<int>(parse_unsigned(name, 10).value_or(0));
    if (const auto timer = TimerDescriptor::of(pid, descriptor); timer && timer->tag == tag) return descriptor;
  }
  return std::nullopt;
}

}  // namespace tally::replay
