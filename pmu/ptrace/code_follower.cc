#include "pmu/ptrace/code_follower.h"

#include <sys/shm.h>

#include "pmu/tracing/call_effects.h"
#include "pmu/tracing/code_changes.h"
#include "pmu/tracing/remapped.h"

namespace tally::pmu::ptrace {
namespace {

bool can_add_code(const process::Registers& call) {
  const long number = call.syscall_number();
  if (number == SYS_shmat) return (call.syscall_argument(2) & SHM_EXEC) != 0;
  const bool protects = number == SYS_mmap || number == SYS_mprotect || number == SYS_pkey_mprotect;
  return protects && (call.syscall_argument(2) & PROT_EXEC) != 0;
}

}  // namespace

std::vector<process::SeccompRule> CodeFollower::syscalls() {
  std::vector<process::SeccompRule> rules = code_changing_syscalls(true);
  for (const process::SeccompRule& rule : file_changing_syscalls()) rules.push_back(rule);
  rules.insert(rules.end(), {{SYS_execve}, {SYS_execveat}});
  return rules;
}

CodeFollower::Need CodeFollower::call_entered(TracedThread& thread) {
  const process::Registers& call = thread.traced.registers();
  const long number = call.syscall_number();
  if (number == SYS_execve || number == SYS_execveat) check_breakpoints(thread);
  const bool may_write = writes_through_descriptor(number) && !thread.space->reasons.writable_files.empty();
  Need need = may_write || (may_change_file(call) && !probed_files_.empty()) ? Need::exit : Need::nothing;
  if (may_change_code(call)) need = memory_call_entered(thread, call);
  thread.followed_call = need == Need::nothing ? std::nullopt : std::optional(call);
  return need;
}

CodeFollower::Need CodeFollower::memory_call_entered(TracedThread& thread, const process::Registers& call) {
  Breakpoints& breakpoints = thread.space->breakpoints;
  // Finding the heap's end means reading the mappings.
  if (call.syscall_number() == SYS_brk && !breakpoints.has_code_in_heap()) return Need::nothing;
  bool changes_code = can_add_code(call);
  lifted_.clear();
  for (const CodeChange& change : changes_by(call, thread.traced)) {
    if (change.kind == CodeChange::lost_at_fork) continue;
    if (!change.stays_code) breakpoints.abandon_slots(change.range);
    changes_code |= change.kind == CodeChange::unmapped && breakpoints.overlaps_code(change.range);
    if (breakpoints.any_set_in(change.range)) lifted_.push_back(change.range);
  }
  if (lifted_.empty()) return changes_code ? Need::exit : Need::nothing;
  // No thread can rely on running code that is being unmapped.
  if (call.syscall_number() != SYS_munmap) thread.interrupt_others();
  for (const AddressRange& range : lifted_) check_breakpoints(thread, range);
  for (const AddressRange& range : lifted_) breakpoints.lift(thread.traced, range);
  return Need::exit_at_once;
}

void CodeFollower::call_returned(TracedThread& thread) {
  const std::optional<process::Registers> call = std::exchange(thread.followed_call, std::nullopt);
  if (!call) return;
  if (may_change_code(*call)) return memory_call_returned(thread, *call);
  std::set<uint64_t>& writable = thread.space->reasons.writable_files;
  if (may_change_file(*call)) {
    const std::optional<ChangeableFile> file = file_changed_by(*call, thread.traced);
    if (!file || !probed_files_.contains(file->inode) || users_of(file->inode).empty()) return;
    if (writable.insert(file->inode).second) thread.interrupt_others();
  }
  for (const uint64_t inode : writable) follow_file(inode);
}

void CodeFollower::memory_call_returned(TracedThread& thread, const process::Registers& call) {
  process::Task& task = thread.traced;
  Breakpoints& breakpoints = thread.space->breakpoints;
  thread.remapped_ranges = remapped_by(call, task.registers().result());
  std::vector<AddressRange> ranges = thread.remapped_ranges.value_or(std::vector{all_addresses});
  for (const AddressRange& range : std::exchange(lifted_, {})) {
    if (std::ranges::count(ranges, range) == 0) ranges.push_back(range);
  }
  for (const AddressRange& range : ranges) breakpoints.refresh(task.tid(), range);
  for (const AddressRange& range : ranges) breakpoints.clean_copies(task, range);
  if (!only_withholds_execution(call)) observer_.code_changed(thread);
  thread.remapped_ranges.reset();
  for (const AddressRange& range : ranges) breakpoints.write_all(task, range);
}

void CodeFollower::reread(TracedThread& thread) {
  Breakpoints& breakpoints = thread.space->breakpoints;
  if (!breakpoints.refresh(thread.traced.tid())) return;
  breakpoints.clean_copies(thread.traced, all_addresses);
  observer_.code_changed(thread);
  // They are set, so they were wanted all along, and nothing says how long they have been out.
  check_breakpoints(thread);
  breakpoints.write_all(thread.traced, all_addresses);
}

void CodeFollower::check_breakpoints(TracedThread& thread, const AddressRange& range) {
  for (const Address address : thread.space->breakpoints.find_lost(thread.traced, range)) {
    observer_.probe_missed(thread, address);
  }
}

std::vector<TracedThread*> CodeFollower::users_of(uint64_t inode) {
  std::vector<TracedThread*> users;
  for (auto& [task, thread] : threads_) {
    const std::set<TracedThread*>& siblings = thread.space->threads;
    const bool is_first = !siblings.empty() && *siblings.begin() == &thread;
    if (is_first && thread.space->breakpoints.any_set_in_file(inode)) users.push_back(&thread);
  }
  return users;
}

void CodeFollower::follow_file(uint64_t inode) {
  for (TracedThread* user : users_of(inode)) {
    for (const Address address : user->space->breakpoints.follow_file(user->traced, inode)) {
      observer_.probe_missed(*user, address);
    }
  }
}

}  // namespace tally::pmu::ptrace
