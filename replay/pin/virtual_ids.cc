#include "replay/pin/virtual_ids.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "core/text.h"
#include "replay/guest/signals.h"

namespace tally::replay {
namespace {

constexpr int first_virtual_id = 5'000'000;
constexpr size_t id_digits = 7;

struct CallArguments {
  long number;
  uint8_t mask;  // bit N stands for argument N
};

// clang-format off
constexpr auto id_arguments = std::to_array<CallArguments>({
    {SYS_kill, 1}, {SYS_tkill, 1}, {SYS_tgkill, 3}, {SYS_rt_sigqueueinfo, 1}, {SYS_rt_tgsigqueueinfo, 3},
    {SYS_wait4, 1}, {SYS_waitid, 2}, {SYS_setpgid, 3}, {SYS_getpgid, 1}, {SYS_getsid, 1}, {SYS_pidfd_open, 1},
    {SYS_prlimit64, 1}, {SYS_getpriority, 2}, {SYS_setpriority, 2}, {SYS_ioprio_get, 2}, {SYS_ioprio_set, 2},
    {SYS_sched_getaffinity, 1}, {SYS_sched_setaffinity, 1}, {SYS_sched_getparam, 1}, {SYS_sched_setparam, 1},
    {SYS_sched_getscheduler, 1}, {SYS_sched_setscheduler, 1}, {SYS_sched_getattr, 1}, {SYS_sched_setattr, 1},
    {SYS_sched_rr_get_interval, 1}, {SYS_get_robust_list, 1}, {SYS_process_vm_readv, 1}, {SYS_process_vm_writev, 1},
    {SYS_kcmp, 3}, {SYS_perf_event_open, 2}, {SYS_move_pages, 1}, {SYS_migrate_pages, 1},
});

constexpr auto path_arguments = std::to_array<CallArguments>({
    {SYS_open, 1}, {SYS_openat, 2}, {SYS_openat2, 2}, {SYS_stat, 1}, {SYS_lstat, 1}, {SYS_newfstatat, 2},
    {SYS_statx, 2}, {SYS_access, 1}, {SYS_faccessat, 2}, {SYS_faccessat2, 2}, {SYS_readlink, 1}, {SYS_readlinkat, 2},
});

constexpr std::array id_results = {SYS_getpid, SYS_getppid, SYS_gettid, SYS_set_tid_address, SYS_getpgid, SYS_getpgrp,
                                   SYS_getsid, SYS_setsid, SYS_wait4, SYS_clone, SYS_clone3, SYS_fork, SYS_vfork};
// clang-format on

uint8_t mask_for(std::span<const CallArguments> table, const Call& call) {
  const auto found = std::ranges::find(table, call.number, &CallArguments::number);
  return found == table.end() ? 0 : found->mask;
}

}  // namespace

VirtualIds::VirtualIds() {
  // Its group and session have ids of their own here, whether or not it leads them.
  add(Tid{::getpid()});
  for (const int group : {::getpgrp(), ::getsid(0)}) {
    to_real_[first_virtual_id + static_cast<int>(to_real_.size())] = group;
    if (group > 0) to_visible_.try_emplace(group, to_real_.rbegin()->first);
  }
}

void VirtualIds::add(Tid tid) {
  const int id = first_virtual_id + static_cast<int>(to_real_.size());
  to_real_[id] = raw(tid);
  to_visible_[raw(tid)] = id;
}

int VirtualIds::translate(const std::map<int, int>& ids, int id) {
  if (id == INT32_MIN || id == -1) return id;
  const auto found = ids.find(std::abs(id));
  if (found == ids.end()) return id;
  return id < 0 ? -found->second : found->second;
}

void VirtualIds::translate_in_memory(process::Task& task, Address place, const std::map<int, int>& ids) const {
  if (!place) return;
  if (const auto id = task.memory().read_value<int>(place)) task.memory().write_value(place, translate(ids, *id));
}

void VirtualIds::on_spawn(process::Task& parent, process::Task& child, const Call& call) {
  add(child.tid());
  const SpawnWords words = spawn_words(call, parent.memory());
  translate_in_memory(parent, words.parent_tid, to_visible_);
  translate_in_memory(child, words.child_tid, to_visible_);
}

void VirtualIds::on_entry(process::Task& task, Call& call) {
  const uint8_t ids = mask_for(id_arguments, call) | (call.number == SYS_fcntl && call[1] == F_SETOWN ? 4 : 0);
  for (size_t i = 0; i < 3; ++i) {
    if ((ids >> i & 1) != 0) call.arguments[i] = real(call.integer(i));
  }
  if (const uint8_t path = mask_for(path_arguments, call); path != 0) translate_path(task, call.pointer(path / 2));

  Address id_in_memory;
  if (call.number == SYS_ioctl && call[1] == TIOCSPGRP) id_in_memory = call.pointer(2);
  if (call.number == SYS_timer_create && call[1] != 0) id_in_memory = call.pointer(1) + offsetof(sigevent, _sigev_un);
  if (!id_in_memory) return;
  borrowed_[task.tid()] = {id_in_memory, read_range(task.memory(), {id_in_memory, id_in_memory + sizeof(int)})};
  translate_in_memory(task, id_in_memory, to_real_);
}

// A real id is never longer than ours, and slashes fill the gap.
void VirtualIds::translate_path(process::Task& task, Address path) {
  const std::string original = task.memory().read_string(path, 48);
  if (!original.starts_with("/proc/")) return;
  std::string changed;
  for (const std::string_view part : split(std::string_view(original).substr(1), '/')) {
    const auto id = static_cast<int>(part.size() == id_digits ? parse_unsigned(part, 10).value_or(0) : 0);
    changed += id == real(id) ? fmt::format("/{}", part) : fmt::format("/{:/>{}}", real(id), id_digits);
  }
  if (changed == original) return;
  borrowed_[task.tid()] = {path, original};
  task.memory().write(path, as_bytes(changed));
}

int64_t VirtualIds::on_exit(process::Task& task, const Call& call, int64_t result) {
  if (const auto entry = borrowed_.extract(task.tid())) {
    task.memory().write(entry.mapped().first, as_bytes(entry.mapped().second));
  }
  if (result < 0) return result;
  if (call.number == SYS_ioctl && call[1] == TIOCGPGRP) translate_in_memory(task, call.pointer(2), to_visible_);
  if (call.number == SYS_waitid || call.number == SYS_rt_sigtimedwait) {
    const Address place = call.pointer(call.number == SYS_waitid ? 2 : 1);
    if (auto info = task.memory().read_value<siginfo_t>(place); info && has_sender(*info)) {
      info->si_pid = visible(info->si_pid);
      task.memory().write_value(place, *info);
    }
  }
  const bool is_id =
      std::ranges::count(id_results, call.number) != 0 || (call.number == SYS_fcntl && call[1] == F_GETOWN);
  return is_id ? visible(static_cast<int>(result)) : result;
}

}  // namespace tally::replay
