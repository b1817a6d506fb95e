#include "replay/schedule/waits.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "replay/guest/descriptors.h"
#include "replay/guest/wakeup_timer.h"

namespace tally::replay {
namespace {

enum class TimeForm : uint8_t { milliseconds, timespec, timeval, date };

struct TimedCall {
  long number;
  uint8_t argument;
  TimeForm form;
  int64_t expired;  // its result when the time is up
};

constexpr auto timed_calls = std::to_array<TimedCall>({
    {SYS_poll, 2, TimeForm::milliseconds, 0},
    {SYS_ppoll, 2, TimeForm::timespec, 0},
    {SYS_select, 4, TimeForm::timeval, 0},
    {SYS_pselect6, 4, TimeForm::timespec, 0},
    {SYS_epoll_wait, 3, TimeForm::milliseconds, 0},
    {SYS_epoll_pwait, 3, TimeForm::milliseconds, 0},
    {SYS_epoll_pwait2, 3, TimeForm::timespec, 0},
    {SYS_rt_sigtimedwait, 2, TimeForm::timespec, -EAGAIN},
    {SYS_semtimedop, 3, TimeForm::timespec, -EAGAIN},
    {SYS_mq_timedsend, 4, TimeForm::date, -ETIMEDOUT},
    {SYS_mq_timedreceive, 4, TimeForm::date, -ETIMEDOUT},
    {SYS_nanosleep, 0, TimeForm::timespec, 0},
    {SYS_clock_nanosleep, 2, TimeForm::timespec, 0},
    {SYS_futex, 3, TimeForm::timespec, -ETIMEDOUT},
});

constexpr std::array untimed_calls = {
    SYS_accept,   SYS_accept4,       SYS_connect, SYS_recvmmsg, SYS_sendmmsg, SYS_open,           SYS_openat,
    SYS_openat2,  SYS_creat,         SYS_flock,   SYS_pause,    SYS_semop,    SYS_msgrcv,         SYS_msgsnd,
    SYS_sendfile, SYS_rt_sigsuspend, SYS_splice,  SYS_tee,      SYS_vmsplice, SYS_io_uring_enter, SYS_io_getevents};

const TimedCall* find_timed(const Call& call) {
  const auto* found = std::ranges::find(timed_calls, call.number, &TimedCall::number);
  return found == timed_calls.end() ? nullptr : found;
}

// The clock of an absolute timeout.
std::optional<clockid_t> clock_of(const Call& call, TimeForm form) {
  if (form == TimeForm::date) return CLOCK_REALTIME;
  if (call.number == SYS_clock_nanosleep && (call[1] & TIMER_ABSTIME) != 0) return call.integer(0);
  if (call.number != SYS_futex) return std::nullopt;
  const int operation = call.integer(1) & FUTEX_CMD_MASK;
  if (operation == FUTEX_WAIT) return std::nullopt;
  return operation == FUTEX_LOCK_PI || (call[1] & FUTEX_CLOCK_REALTIME) != 0 ? CLOCK_REALTIME : CLOCK_MONOTONIC;
}

bool transfer_can_wait(const Call& call, Tid tid) {
  const std::optional<struct stat> file = process::descriptor_status(tid, call.integer(0));
  if (!file || S_ISREG(file->st_mode) || S_ISBLK(file->st_mode) || is_memory_device(*file)) return false;
  // Whoever reads our output is outside, and must not shape the schedule.
  return call.reads() || !(is_our_stream(*file, STDOUT_FILENO) || is_our_stream(*file, STDERR_FILENO));
}

}  // namespace

WaitKind wait_kind(const Call& call, process::Task& task) {
  switch (call.number) {
    case SYS_futex: return WaitKind::futex;
    case SYS_nanosleep:
    case SYS_clock_nanosleep: return WaitKind::sleep;
    case SYS_wait4:
    case SYS_waitid: return WaitKind::child;
    case SYS_fcntl:
      return call.integer(1) == F_SETLKW || call.integer(1) == F_OFD_SETLKW ? WaitKind::kernel : WaitKind::none;
    default:
      if (call.reads() || call.writes()) return transfer_can_wait(call, task.tid()) ? WaitKind::kernel : WaitKind::none;
      return find_timed(call) != nullptr || std::ranges::count(untimed_calls, call.number) != 0 ? WaitKind::kernel
                                                                                                : WaitKind::none;
  }
}

bool gives_up_early(const Call& call) {
  return call.number == SYS_sendfile || call.number == SYS_splice || call.number == SYS_tee;
}

std::optional<Timeout> timeout_of(const Call& call, const process::Memory& memory) {
  const TimedCall* timed = find_timed(call);
  if (timed == nullptr) return std::nullopt;
  if (timed->form == TimeForm::milliseconds) {
    const int milliseconds = call.integer(timed->argument);
    return milliseconds < 0 ? std::nullopt : std::optional(Timeout{milliseconds * one_millisecond});
  }
  if (call[timed->argument] == 0) return std::nullopt;
  const auto time = memory.read_value<timespec>(call.pointer(timed->argument));
  if (!time || time->tv_sec < 0 || time->tv_nsec < 0) return Timeout{.valid = false};
  const bool coarse = timed->form == TimeForm::timeval;
  const uint64_t fraction = time->tv_nsec * (coarse ? one_microsecond : 1);
  return Timeout{to_nanoseconds(time->tv_sec, fraction), clock_of(call, timed->form), coarse || fraction < one_second};
}

Call without_timeout(Call call) {
  if (const TimedCall* timed = find_timed(call)) {
    call.arguments[timed->argument] = timed->form == TimeForm::milliseconds ? UINT64_MAX : 0;
  }
  return call;
}

int64_t time_out(const Call& call, const process::Memory& memory) {
  if (call.number == SYS_select || call.number == SYS_pselect6) {
    const std::vector<uint8_t> empty_set(align_up(std::min(call.integer(0), 1 << 20), 64) / 8);
    for (size_t set = 1; set <= 3; ++set) {
      if (call[set] != 0) memory.write(call.pointer(set), empty_set);
    }
  }
  return find_timed(call)->expired;
}

void report_time_left(const Call& call, const process::Memory& memory, uint64_t nanoseconds, int64_t result) {
  timespec left = to_timespec(nanoseconds);
  Address place;
  if (call.number == SYS_select) left.tv_nsec /= one_microsecond;
  if (call.number == SYS_select || call.number == SYS_pselect6) place = call.pointer(4);
  if (call.number == SYS_ppoll) place = call.pointer(2);
  if (call.number == SYS_nanosleep && result != 0) place = call.pointer(1);
  if (call.number == SYS_clock_nanosleep && result != 0 && (call[1] & TIMER_ABSTIME) == 0) place = call.pointer(3);
  if (place) memory.write_value(place, left);
}

std::optional<Call> rest_of_transfer(const Call& call, const process::Memory& memory, uint64_t done) {
  const bool fills = call.number == SYS_recvfrom && (call[3] & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL;
  if (!fills && !call.writes()) return std::nullopt;
  for (const AddressRange& buffer : buffers_of(call, memory)) {
    if (done >= buffer.size()) {
      done -= buffer.size();
      continue;
    }
    Call rest{SYS_write, {call[0], buffer.begin.value + done, buffer.size() - done}};
    if (fills || call.number == SYS_sendto || call.number == SYS_sendmsg) {
      rest.number = fills ? SYS_recvfrom : SYS_sendto;
      rest.arguments[3] = call[call.number == SYS_sendmsg ? 2 : 3];
    }
    return rest;
  }
  return std::nullopt;
}

}  // namespace tally::replay
