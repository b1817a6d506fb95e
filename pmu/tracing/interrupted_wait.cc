#include "pmu/tracing/interrupted_wait.h"

#include <linux/io_uring.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>

#include "core/clock.h"
#include "core/process/descriptors.h"
#include "core/process/proc_file.h"
#include "core/process/status.h"
#include "core/text.h"

namespace tally::pmu {
namespace {

#if defined(__x86_64__)
constexpr bool can_restart_waits = true;
#else
constexpr bool can_restart_waits = false;
#endif

constexpr int64_t restart_if_unhandled = -514;  // ERESTARTNOHAND
constexpr uint32_t sign_bit = 0x8000'0000;

struct WaitCall {
  enum Timeout { none, milliseconds, timespec_pointer, ring_argument, receiving_socket, sending_socket };

  long number;
  Timeout timeout;
  unsigned argument;   // the one that holds the timeout, or the socket
  int64_t on_timeout;  // the result
};

// From signal(7), and the kernel's sources.
constexpr WaitCall wait_calls[] = {
#ifdef SYS_epoll_wait
    {SYS_epoll_wait, WaitCall::milliseconds, 3, 0},
#endif
    {SYS_epoll_pwait, WaitCall::milliseconds, 3, 0},
    {SYS_epoll_pwait2, WaitCall::timespec_pointer, 3, 0},
    {SYS_rt_sigtimedwait, WaitCall::timespec_pointer, 2, -EAGAIN},
    {SYS_semop, WaitCall::none, 0, 0},
    {SYS_semtimedop, WaitCall::timespec_pointer, 3, -EAGAIN},
    {SYS_io_getevents, WaitCall::timespec_pointer, 4, 0},
    {SYS_io_uring_enter, WaitCall::ring_argument, 4, -ETIME},
    {SYS_accept, WaitCall::receiving_socket, 0, -EAGAIN},
    {SYS_accept4, WaitCall::receiving_socket, 0, -EAGAIN},
    {SYS_read, WaitCall::receiving_socket, 0, -EAGAIN},
    {SYS_readv, WaitCall::receiving_socket, 0, -EAGAIN},
    {SYS_recvfrom, WaitCall::receiving_socket, 0, -EAGAIN},
    {SYS_recvmsg, WaitCall::receiving_socket, 0, -EAGAIN},
    {SYS_recvmmsg, WaitCall::receiving_socket, 0, -EAGAIN},
    {SYS_connect, WaitCall::sending_socket, 0, -EINPROGRESS},
    {SYS_write, WaitCall::sending_socket, 0, -EAGAIN},
    {SYS_writev, WaitCall::sending_socket, 0, -EAGAIN},
    {SYS_sendto, WaitCall::sending_socket, 0, -EAGAIN},
    {SYS_sendmsg, WaitCall::sending_socket, 0, -EAGAIN},
    {SYS_sendmmsg, WaitCall::sending_socket, 0, -EAGAIN},
    {SYS_sendfile, WaitCall::sending_socket, 0, -EAGAIN},
};

const WaitCall* find_wait_call(long number) {
  const WaitCall* found = std::ranges::find(wait_calls, number, &WaitCall::number);
  return can_restart_waits && found != std::end(wait_calls) ? found : nullptr;
}

bool waits_on_socket(const WaitCall& wait) { return wait.timeout >= WaitCall::receiving_socket; }

bool is_socket(Tid tid, uint64_t descriptor) {
  const std::optional<struct stat> file = process::descriptor_status(tid, static_cast<int>(descriptor));
  return file && S_ISSOCK(file->st_mode);
}

std::optional<uint64_t> to_nanoseconds(const std::optional<timespec>& span) {
  constexpr time_t as_good_as_forever = 1'000'000'000;
  if (!span || span->tv_sec >= as_good_as_forever) return std::nullopt;
  return span->tv_sec * 1'000'000'000 + span->tv_nsec;
}

std::optional<uint64_t> socket_timeout(Pid pid, uint64_t descriptor, int option) {
  const Fd process(static_cast<int>(::syscall(SYS_pidfd_open, raw(pid), 0)));
  const Fd socket(static_cast<int>(::syscall(SYS_pidfd_getfd, process.get(), descriptor, 0)));
  timeval span{};
  socklen_t size = sizeof span;
  if (::getsockopt(socket.get(), SOL_SOCKET, option, &span, &size) != 0 || (span.tv_sec | span.tv_usec) == 0) return {};
  return to_nanoseconds(timespec{span.tv_sec, span.tv_usec * 1000});
}

// Nothing if there is none, or if it is unknown.
std::optional<uint64_t> timeout_of(const WaitCall& wait, const process::Registers& call, const process::Task& task) {
  const process::Memory& memory = task.memory();
  const uint64_t value = call.syscall_argument(wait.argument);
  switch (wait.timeout) {
    case WaitCall::milliseconds:
      return (value & sign_bit) != 0 ? std::nullopt : std::optional((value & UINT32_MAX) * 1'000'000);
    case WaitCall::timespec_pointer: return to_nanoseconds(memory.read_value<timespec>({value}));
    case WaitCall::ring_argument: {
      // With a later flag, the time is absolute or the argument is no pointer.
      const uint64_t flags = call.syscall_argument(3);
      if ((flags & IORING_ENTER_EXT_ARG) == 0 || flags >= uint64_t{2} * IORING_ENTER_REGISTERED_RING) return {};
      const auto extra = memory.read_value<io_uring_getevents_arg>({value});
      return extra ? to_nanoseconds(memory.read_value<timespec>({extra->ts})) : std::nullopt;
    }
    case WaitCall::receiving_socket: return socket_timeout(task.pid(), value, SO_RCVTIMEO);
    case WaitCall::sending_socket: return socket_timeout(task.pid(), value, SO_SNDTIMEO);
    default: return std::nullopt;
  }
}

}  // namespace

std::vector<process::SeccompRule> timed_wait_syscalls() {
  std::vector<process::SeccompRule> rules;
  if (!can_restart_waits) return rules;
  for (const WaitCall& wait : wait_calls) {
    if (wait.timeout == WaitCall::milliseconds) rules.push_back({wait.number, wait.argument, ~sign_bit, sign_bit});
    if (wait.timeout == WaitCall::timespec_pointer) rules.push_back({wait.number, wait.argument, UINT32_MAX});
    if (wait.timeout == WaitCall::ring_argument) rules.push_back({wait.number, 3, IORING_ENTER_EXT_ARG});
  }
  rules.push_back({SYS_setsockopt, 1, SOL_SOCKET, ~uint32_t{SOL_SOCKET}});
  return rules;
}

bool sets_socket_timeout(const process::Registers& call) {
  constexpr std::array options = {SO_RCVTIMEO_OLD, SO_SNDTIMEO_OLD, SO_RCVTIMEO_NEW, SO_SNDTIMEO_NEW};
  return can_restart_waits && call.syscall_number() == SYS_setsockopt &&
         static_cast<int>(call.syscall_argument(1)) == SOL_SOCKET &&
         std::ranges::count(options, static_cast<int>(call.syscall_argument(2))) != 0;
}

std::optional<Address> asleep_in_timed_wait(process::Task& task) {
  if (task.stopped()) return std::nullopt;
  const Tid tid = task.tid();
  // The call's number, its six arguments, the stack pointer and the pc.
  const std::string text = process::read_proc_file(tid, "syscall").value_or("");
  std::vector<uint64_t> values;
  for (const std::string_view word : split_words(trim(text))) values.push_back(parse_unsigned(word).value_or(-1));
  const WaitCall* wait = values.size() == 9 ? find_wait_call(static_cast<long>(values[0])) : nullptr;
  if (wait == nullptr) return std::nullopt;
  process::Registers call;
  call.prepare_syscall(wait->number, std::span(values).subspan(1, 6));
  if (!timeout_of(*wait, call, task)) return std::nullopt;
  if (!process::Status(tid).field("State").value_or("").starts_with('S')) return std::nullopt;
  return Address{values.back()};
}

bool InterruptedWait::is_current(const process::Registers& registers) const {
  return number_ == registers.syscall_number() && sp_ == registers.sp();
}

void InterruptedWait::call_entered(const process::Registers& call) {
  if (std::exchange(restarting_, false) && is_current(call)) return;
  number_ = call.syscall_number();
  sp_ = call.sp();
  start_ = monotonic_now();
  deadline_.reset();
}

bool InterruptedWait::hide_wakeup(process::Task& task) {
  const process::Registers& call = task.registers();
  const WaitCall* wait =
      call.result() == static_cast<uint64_t>(-EINTR) ? find_wait_call(call.syscall_number()) : nullptr;
  if (wait == nullptr || (waits_on_socket(*wait) && !is_socket(task.tid(), call.syscall_argument(0)))) return false;
  // If the entry went unseen, the wait starts afresh, but only this once.
  if (!is_current(call)) call_entered(call);
  if (!deadline_) {
    if (const auto timeout = timeout_of(*wait, call, task)) deadline_ = start_ + *timeout;
  }
  const bool is_due = deadline_ && *deadline_ <= monotonic_now();
  task.change_registers().set_result(is_due ? wait->on_timeout : restart_if_unhandled);
  if (is_due) call_ended();
  restarting_ = !is_due;
  return restarting_;
}

}  // namespace tally::pmu
