#include "replay/schedule/waits.h"

#include <linux/futex.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

#include "replay/guest/descriptors.h"
#include "replay/guest/time.h"
#include "replay/syscalls/call_memory.h"

namespace tally::replay {
namespace {

// The clock of an absolute timeout.
std::optional<clockid_t> clock_of(const Call& call, TimeoutForm form) {
  switch (form) {
    case TimeoutForm::date: return CLOCK_REALTIME;
    case TimeoutForm::futex_deadline: return (call[1] & FUTEX_CLOCK_REALTIME) != 0 ? CLOCK_REALTIME : CLOCK_MONOTONIC;
    case TimeoutForm::clock_nanosleep:
      return (call[1] & TIMER_ABSTIME) != 0 ? std::optional(call.integer(0)) : std::nullopt;
    default: return std::nullopt;
  }
}

Waiting waiting_of_transfer(const Call& call, Tid caller) {
  const std::optional<struct stat> file = process::descriptor_status(caller, call.integer(0));
  if (!file || S_ISREG(file->st_mode) || S_ISBLK(file->st_mode) || is_memory_device(*file)) return {};
  const bool writes = call.does(Action::writes);
  // Whoever reads our output is outside, and must not shape the schedule.
  if (writes && (is_our_stream(*file, STDOUT_FILENO) || is_our_stream(*file, STDERR_FILENO))) return {};
  // A terminal refuses to write while a signal is pending.
  return {Blocking::kernel, S_ISFIFO(file->st_mode) ? file->st_ino : 0, writes && S_ISCHR(file->st_mode)};
}

}  // namespace

Waiting waiting_of(const Call& call, Tid caller) {
  const Blocking kind = call.traits().blocking;
  return kind == Blocking::descriptor ? waiting_of_transfer(call, caller)
                                      : Waiting{kind, 0, call.does(Action::splices)};
}

std::optional<Timeout> timeout_of(const Call& call, const process::Memory& memory) {
  const std::optional<size_t> index = call.row().find(Role::timeout);
  if (!index) return std::nullopt;
  const TimeoutForm form = call.row().arguments[*index].timeout;
  if (form == TimeoutForm::milliseconds) {
    const int milliseconds = call.integer(*index);
    return milliseconds < 0 ? std::nullopt : std::optional(Timeout{milliseconds * one_millisecond});
  }
  if (call[*index] == 0) return std::nullopt;
  const auto time = memory.read_value<timespec>(call.pointer(*index));
  if (!time || time->tv_sec < 0 || time->tv_nsec < 0) return Timeout{.valid = false};
  const bool coarse = form == TimeoutForm::timeval;
  const uint64_t fraction = time->tv_nsec * (coarse ? one_microsecond : 1);
  return Timeout{to_nanoseconds(time->tv_sec, fraction), clock_of(call, form), coarse || fraction < one_second};
}

Call without_timeout(Call call) {
  if (const std::optional<size_t> index = call.row().find(Role::timeout)) {
    call.arguments[*index] = call.row().arguments[*index].timeout == TimeoutForm::milliseconds ? UINT64_MAX : 0;
  }
  return call;
}

int64_t time_out(const Call& call, const process::Memory& memory) {
  constexpr int most_descriptors = 1 << 20;
  const Syscall& row = call.row();
  for (size_t i = 0; i < row.arguments.size(); ++i) {
    if (row.arguments[i].extent != Extent::bits || call[i] == 0) continue;
    // select() leaves its sets of descriptors empty.
    const int descriptors = std::min(call.integer(row.arguments[i].count), most_descriptors);
    memory.write(call.pointer(i), std::vector<uint8_t>(align_up(descriptors, 64) / 8));
  }
  return -row.traits.error;
}

void report_time_left(const Call& call, const process::Memory& memory, uint64_t nanoseconds, int64_t result) {
  const size_t index = call.row().find(Role::timeout).value();
  const Argument& timeout = call.row().arguments[index];
  timespec left = to_timespec(nanoseconds);
  if (timeout.timeout == TimeoutForm::timeval) left.tv_nsec /= one_microsecond;
  Address place = timeout.is_written ? call.pointer(index) : Address{};
  if (result != 0 && !clock_of(call, timeout.timeout)) place.value = call.find(Role::time_left).value_or(place.value);
  if (place) memory.write_value(place, left);
}

int64_t result_after_wait(const Call& call, int64_t result) {
  constexpr std::array<long, 4> on_ipc_object = {SYS_msgsnd, SYS_msgrcv, SYS_semop, SYS_semtimedop};
  return result == -EINVAL && std::ranges::count(on_ipc_object, call.number) != 0 ? -EIDRM : result;
}

std::optional<Call> rest_of_transfer(const Call& call, const process::Memory& memory, uint64_t done) {
  const std::optional<uint64_t> flags = call.find(Role::message_flags);
  const bool fills = call.does(Action::reads) && call.row().arguments[1].extent == Extent::by_result &&
                     (flags.value_or(0) & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL;
  if (!fills && !call.does(Action::writes)) return std::nullopt;
  for (const AddressRange& buffer : buffers_of(call, memory)) {
    if (done < buffer.size()) {
      const long sender = flags ? SYS_sendto : SYS_write;
      return Call{fills ? SYS_recvfrom : sender,
                  {call[0], buffer.begin.value + done, buffer.size() - done, flags.value_or(0)}};
    }
    done -= buffer.size();
  }
  return std::nullopt;
}

}  // namespace tally::replay
