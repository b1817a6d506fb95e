#include "replay/record/call_recorder.h"

#include <fmt/ranges.h>
#include <sys/mman.h>

#include <cstring>

#include "core/error.h"
#include "core/files.h"
#include "core/process/names.h"
#include "replay/guest/descriptors.h"
#include "replay/guest/namespaces.h"
#include "replay/record/file_changes.h"
#include "replay/schedule/sandbox.h"
#include "replay/syscalls/call_memory.h"

namespace tally::replay {
namespace {

struct Declined {
  int error = 0;
  std::string what;  // empty if the user need not hear of it
};

// The C library tries rseq in every program, and programs probe with numbers that mean nothing to any kernel.
bool is_worth_a_note(const Call& call) {
  constexpr long first_unassigned_number = 512;
  const Syscall& row = call.row();
  return call.number != SYS_rseq && call.number >= 0 && call.number < first_unassigned_number &&
         (row.key.operation || !row.find(Role::operation));
}

// The kernel writes to these kinds of memory at moments that no count names.
std::optional<Declined> decline_mapping(Tid tid, const Call& call) {
  constexpr uint64_t droppable = 8;  // newer than Debian 12's headers
  if ((call[3] & MAP_TYPE) == droppable) return Declined{EINVAL, "mmap with MAP_DROPPABLE"};
  if ((call[3] & MAP_TYPE) == MAP_PRIVATE || (call[3] & MAP_ANONYMOUS) != 0) return std::nullopt;
  const std::string name = link_target(process::descriptor_path(tid, call.integer(4)));
  if (name.starts_with("socket:")) return Declined{ENODEV, "mmap of a socket"};
  if (name == "anon_inode:[perf_event]") return Declined{ENODEV, "mmap of a perf event"};
  return std::nullopt;
}

std::optional<Declined> decline(process::Task& task, const Call& call) {
  const Traits& traits = call.traits();
  if (traits.replaying == Replaying::declined)
    return Declined{traits.error, is_worth_a_note(call) ? name_of(call) : ""};
  if (traits.replaying == Replaying::mmap) return decline_mapping(task.tid(), call);
  if (bypasses_memory(task, call)) {
    // cat tries this one first, and has always had to do without it.
    return Declined{EINVAL, call.number == SYS_copy_file_range ? "" : name_of(call) + " to Tally's own output"};
  }
  if (asks_for_listener(call)) return Declined{EINVAL, "seccomp with SECCOMP_FILTER_FLAG_NEW_LISTENER"};
  return std::nullopt;
}

std::string describe_request(Tid tid, const Call& call) {
  const std::optional<uint64_t> descriptor = call.find(Role::descriptor);
  if (!descriptor) return name_of(call);
  const std::string name = link_target(process::descriptor_path(tid, static_cast<int>(*descriptor)));
  return fmt::format("{} on {}", name_of(call),
                     name.substr(0, name.starts_with("socket:") ? name.find(':') : name.size()));
}

}  // namespace

std::optional<int64_t> CallRecorder::admit(process::Task& task, const Call& call) {
  outsiders_.check(call.number == SYS_exit_group);
  const std::optional<Declined> declined = decline(task, call);
  if (!declined) return std::nullopt;
  if (!declined->what.empty())
    declined_.insert(fmt::format("{} ({})", declined->what, ::strerrorname_np(declined->error)));
  return -declined->error;
}

void CallRecorder::note(GuestThread& thread, const Call& call, RecordedEvent& event) {
  process::Task& task = thread.task();
  const Replaying replaying = call.traits().replaying;
  event.denied = call.number == denied_call;
  // These say that the kernel does not know the operation either.
  if (replaying == Replaying::guessed && (event.result == -ENOTTY || event.result == -ENOSYS)) return;
  note_own_memory(thread, call, event);
  note_file_change(task, call, files_, processes_, event);
  if (event.result < 0) return;

  leftovers_.note_call(task, call, event.result);
  if (replaying == Replaying::mmap) files_.on_mmap(task, call, event);
  if (replaying == Replaying::shmat) segments_.on_attach(task, event);
  if (replaying == Replaying::guessed) guessed_.insert(describe_request(task.tid(), call));
  if (call.number == SYS_process_vm_writev) note_remote_writes(task, call, event);
  if (replaying == Replaying::if_it_fails) {
    throw Error(fmt::format("cannot record: {} controls another thread by {}, as debuggers do", task.name(),
                            process::syscall_name(call.number)),
                "record the program that it traces by itself, and debug the replay with --debug");
  }
}

void CallRecorder::note_remote_writes(process::Task& task, const Call& call, RecordedEvent& event) {
  const std::optional<Tid> owner = thread_known_as(call.integer(0), task.tid(), processes_);
  if (!owner) return;
  const std::string bytes = transferred_bytes(call, task.memory(), event.result);
  size_t done = 0;
  for (const AddressRange& range : read_iovecs(task.memory(), call.pointer(3), call[4], bytes.size())) {
    event.foreign_writes.push_back({*owner, {range.begin, bytes.substr(done, range.size())}});
    done += range.size();
  }
}

std::set<std::string> CallRecorder::finish() {
  leftovers_.program_ended();
  std::set<std::string> doubts;
  for (const std::string& path : files_.doubtful_files()) {
    doubts.insert(fmt::format("a process outside the recording changed {} while the program had it mapped", path));
  }
  if (!segments_.empty()) doubts.emplace("a process outside the recording wrote to a System V segment");
  for (const std::string& request : guessed_)
    doubts.insert(request + " wrote to memory in a way that Tally does not know");
  return doubts;
}

std::optional<std::string> CallRecorder::declined_calls() const {
  if (declined_.empty()) return std::nullopt;
  return fmt::format("these cannot be recorded, so they failed as on an older kernel: {}", fmt::join(declined_, ", "));
}

}  // namespace tally::replay
