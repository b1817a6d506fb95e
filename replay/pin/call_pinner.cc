#include "replay/pin/call_pinner.h"

#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/sysinfo.h>
#include <sys/timex.h>

#include "core/files.h"
#include "core/process/names.h"
#include "replay/guest/descriptors.h"
#include "replay/guest/signals.h"
#include "replay/syscalls/call_memory.h"

namespace tally::replay {
namespace {

struct ControlMessage {
  int type = 0;
  Address data;
};

// Those at the socket's own level.
std::vector<ControlMessage> control_messages(const process::Memory& memory, Address header) {
  // struct cmsghdr, without the flexible array at its end.
  struct Header {
    size_t cmsg_len;
    int cmsg_level, cmsg_type;
  };
  const auto message = memory.read_value<msghdr>(header).value_or(msghdr{});
  std::vector<ControlMessage> found;
  for (uint64_t offset = 0; offset + sizeof(cmsghdr) <= message.msg_controllen;) {
    const Address place = address_of(message.msg_control) + offset;
    const auto control = memory.read_value<Header>(place);
    if (!control || control->cmsg_len < sizeof(cmsghdr) || control->cmsg_len > message.msg_controllen - offset) break;
    // One that was cut short has no room for what is put there.
    const bool is_whole =
        control->cmsg_len >= CMSG_LEN(control->cmsg_type == SCM_CREDENTIALS ? sizeof(int) : sizeof(timespec));
    if (control->cmsg_level == SOL_SOCKET && is_whole) found.push_back({control->cmsg_type, place + sizeof(cmsghdr)});
    offset += CMSG_ALIGN(control->cmsg_len);
  }
  return found;
}

// The id of a CPU-time clock is the complement of a process or thread id, above three bits for its kind.
clockid_t real_clock_id(clockid_t clock, const VirtualIds& ids) {
  constexpr int kind_bits = 3;
  return clock >= 0 ? clock : ~ids.real(~(clock >> kind_bits)) * (1 << kind_bits) | (clock & ((1 << kind_bits) - 1));
}

timespec timestamp(uint64_t time, bool in_microseconds) {
  timespec stamp = to_timespec(time);
  if (in_microseconds) stamp.tv_nsec /= one_microsecond;
  return stamp;
}

}  // namespace

std::optional<int64_t> CallPinner::on_entry(GuestThread& thread, Call& call) {
  process::Task& task = thread.task();
  if (const auto result = clock_.answer(task.memory(), call)) return result;
  if (const auto result = timers_.answer(task, call)) return result;
  const Syscall& row = call.row();
  for (size_t i = 0; i < row.arguments.size(); ++i) {
    const Argument& argument = row.arguments[i];
    if (argument.role == Role::id) call.arguments[i] = ids_.real(call.integer(i));
    if (argument.role == Role::clock_id) call.arguments[i] = real_clock_id(call.integer(i), ids_);
    for (const Field& field : argument.fields) {
      if (field.kind == Field::given_id && call[i] != 0) translate_given_id(task, call.pointer(i) + field.offset);
    }
  }
  if (row.traits.action == Action::writes || row.traits.action == Action::sends_many) {
    for (const Address header : message_headers(call, UINT64_MAX)) {
      for (const ControlMessage& control : control_messages(task.memory(), header)) {
        if (control.type == SCM_CREDENTIALS) translate_given_id(task, control.data);
      }
    }
  }
  if (const auto result = host_.on_entry(thread, call)) return result;
  return proc_.on_entry(thread, call);
}

void CallPinner::translate_given_id(process::Task& task, Address place) {
  if (const auto id = task.memory().read_value<int>(place)) patches_.patch_value(task, place, ids_.real(*id));
}

int64_t CallPinner::on_exit(GuestThread& thread, const Call& call, int64_t result) {
  process::Task& task = thread.task();
  patches_.restore(task);
  result = proc_.on_exit(task, call, host_.on_exit(thread, call, result));
  const Syscall& row = call.row();
  if (row.traits.returns == Returns::id_or_group && result != -EBADF) return ids_.visible(static_cast<int>(result));
  if (result < 0) return result;

  timers_.after_call(task, call);
  for (size_t i = 0; i < row.arguments.size(); ++i) {
    if (!row.arguments[i].is_written || call[i] == 0) continue;
    pin_fields(task.memory(), call.pointer(i), row.arguments[i].fields);
    pin_content(task, row.arguments[i].content, call.pointer(i), result);
  }
  if (row.traits.action != Action::writes && row.traits.action != Action::sends_many) {
    for (const Address header : message_headers(call, result)) pin_control_messages(task.memory(), header);
  }
  if (row.traits.action == Action::reads && result > 0) pin_data_read(task, call, result);
  if (row.traits.returns == Returns::clock_state) return TIME_OK;
  return row.traits.returns == Returns::id ? ids_.visible(static_cast<int>(result)) : result;
}

void CallPinner::pin_fields(const process::Memory& memory, Address place, std::span<const Field> fields) const {
  for (const Field& field : fields) {
    if (field.kind == Field::returned_id) {
      change_value<int>(memory, place + field.offset, [&](int& id) { id = ids_.visible(id); });
    } else if (field.kind == Field::returned_date) {
      // 0 stands for never. The moment of the event is not known, so it reads as just now.
      const time_t now = to_timespec(clock_.now(CLOCK_REALTIME)).tv_sec;
      change_value<time_t>(memory, place + field.offset, [&](time_t& date) { date = date == 0 ? 0 : now; });
    }
  }
}

void CallPinner::pin_content(process::Task& task, Content content, Address place, int64_t result) {
  const process::Memory& memory = task.memory();
  const auto date = [&] { return clock_.now(CLOCK_REALTIME); };
  switch (content) {
    case Content::random: return fill_randomly(memory, {place, place + result});
    case Content::signal_info:
      return change_value<siginfo_t>(memory, place, [&](siginfo_t& info) {
        if (info.si_signo != 0) pin_signal(task.pid(), info);
      });
    case Content::resource_usage: return change_value<rusage>(memory, place, [](rusage& usage) { usage = {}; });
    case Content::stat: return change_value<struct stat>(memory, place, [&](auto& status) { statuses_.pin(status); });
    case Content::statx: return change_value<struct statx>(memory, place, [&](auto& status) { statuses_.pin(status); });
    case Content::system_info:
      return change_value<struct sysinfo>(memory, place, [&](struct sysinfo& info) {
        info = {.uptime = to_timespec(clock_.now(CLOCK_BOOTTIME)).tv_sec,
                .totalram = VirtualMachine::memory_size,
                .freeram = VirtualMachine::memory_size / 2,
                .procs = 1,
                .mem_unit = 1};
      });
    case Content::clock_status:
      // A clock that nothing has ever adjusted.
      return change_value<timex>(memory, place, [&](timex& status) {
        const timespec now = timestamp(date(), true);
        status = {.modes = status.modes,
                  .precision = 1,
                  .time = {now.tv_sec, now.tv_nsec},
                  .tick = VirtualClock::tick / one_microsecond};
      });
    case Content::timeval_stamp: return overwrite_value(memory, place, timestamp(date(), true));
    case Content::timespec_stamp: return overwrite_value(memory, place, timestamp(date(), false));
    case Content::cpu_number: return overwrite_value<uint32_t>(memory, place, 0);
    case Content::plain:
    case Content::link:
    case Content::directory:
    case Content::old_directory: return;
  }
}

void CallPinner::pin_control_messages(const process::Memory& memory, Address header) const {
  for (const ControlMessage& control : control_messages(memory, header)) {
    const bool in_microseconds = control.type == SO_TIMESTAMP_OLD || control.type == SO_TIMESTAMP_NEW;
    const bool in_nanoseconds = control.type == SO_TIMESTAMPNS_OLD || control.type == SO_TIMESTAMPNS_NEW ||
                                control.type == SO_TIMESTAMPING_OLD || control.type == SO_TIMESTAMPING_NEW;
    if (control.type == SCM_CREDENTIALS) {
      change_value<int>(memory, control.data, [&](int& id) { id = ids_.visible(id); });
    } else if (in_microseconds || in_nanoseconds) {
      overwrite_value(memory, control.data, timestamp(clock_.now(CLOCK_REALTIME), in_microseconds));
    }
  }
}

void CallPinner::pin_data_read(process::Task& task, const Call& call, int64_t result) {
  const std::optional<struct stat> file = process::descriptor_status(task.tid(), call.integer(0));
  if (!file) return;
  const bool gives_signals =
      result % sizeof(signalfd_siginfo) == 0 && file->st_size == 0 &&
      link_target(process::descriptor_path(task.tid(), call.integer(0))) == "anon_inode:[signalfd]";
  if (!gives_signals && !is_random_device(*file)) return;
  for (const AddressRange& buffer : buffers_of(call, task.memory(), result)) {
    gives_signals ? pin_signal_records(task, buffer) : fill_randomly(task.memory(), buffer);
  }
}

void CallPinner::pin_signal_records(process::Task& task, AddressRange records) {
  constexpr size_t size = sizeof(signalfd_siginfo);
  for (Address place = records.begin; place + size <= records.end; place = place + size) {
    change_value<signalfd_siginfo>(task.memory(), place, [&](signalfd_siginfo& record) {
      siginfo_t info{};
      info.si_signo = static_cast<int>(record.ssi_signo);
      info.si_code = record.ssi_code;
      info.si_pid = static_cast<pid_t>(record.ssi_pid);
      info.si_uid = record.ssi_uid;
      pin_signal(task.pid(), info);
      record.ssi_code = info.si_code;
      record.ssi_pid = info.si_pid;
      record.ssi_uid = info.si_uid;
      record.ssi_utime = record.ssi_stime = 0;
    });
  }
}

void CallPinner::pin_signal(Pid pid, siginfo_t& info) {
  const bool is_from_own_filter = info.si_signo == SIGSYS && info.si_code > 0;
  if (is_from_own_filter || timers_.claim(pid, info)) return;
  if (!has_sender(info) || !ids_.is_in_program(info.si_pid)) {
    inputs_.add(fmt::format("a {} from outside", process::signal_name(info.si_signo)));
  }
  if (!has_sender(info)) return;
  info.si_pid = ids_.visible(info.si_pid);
  if (info.si_signo == SIGCHLD && info.si_code > 0) info.si_utime = info.si_stime = 0;
}

void CallPinner::on_spawn(process::Task& parent, process::Task& child, const Call& call) {
  ids_.add(child.tid());
  host_.on_spawn(parent, child);
  timers_.add_process(child.pid());
  if (child.pid() != parent.pid()) {
    memory_lenders_.erase(child.pid());
    if (&child.memory() == &parent.memory()) memory_lenders_[child.pid()] = parent.tid();
  }
  const SpawnWords words = spawn_words(call, parent.memory());
  const int id = ids_.visible(raw(child.tid()));
  // The kernel has written the real id to both.
  change_value<int>(parent.memory(), words.parent_tid, [&](int& word) { word = id; });
  change_value<int>(child.memory(), words.child_tid, [&](int& word) { word = id; });
}

void CallPinner::on_exec(process::Task& task) {
  if (!ids_.is_in_program(raw(task.tid()))) ids_.add(task.tid());
  const auto parent = memory_lenders_.extract(task.pid());
  patches_.after_exec(task, parent ? std::optional(parent.mapped()) : std::nullopt);
  timers_.add_process(task.pid());
  timers_.after_exec(task.pid());
}

void CallPinner::on_process_end(Pid pid) {
  timers_.remove_process(pid);
  host_.on_process_end(pid);
}

void CallPinner::fill_randomly(const process::Memory& memory, AddressRange range) {
  std::vector<uint64_t> words(range.size() / sizeof(uint64_t) + 1);
  for (uint64_t& word : words) word = random_();
  overwrite(memory, range.begin, {reinterpret_cast<const uint8_t*>(words.data()), range.size()});
}

}  // namespace tally::replay
