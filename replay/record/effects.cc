#include "replay/record/effects.h"

#include <algorithm>

#include "core/files.h"
#include "core/mapping.h"
#include "core/process/proc_file.h"
#include "pmu/tracing/code_changes.h"
#include "replay/guest/mappings.h"
#include "replay/guest/namespaces.h"
#include "replay/guest/robust_futexes.h"
#include "replay/syscalls/call_memory.h"

namespace tally::replay {
namespace {

AddressRange common_part(AddressRange one, AddressRange other) {
  return {std::max(one.begin, other.begin), std::min(one.end, other.end)};
}

// The kernel stops writing at the first byte that the program could not write.
AddressRange writable_start(AddressRange range, std::span<const process::MapEntry> maps) {
  Address end = range.begin;
  for (const process::MapEntry& entry : maps) {
    if (entry.writable && entry.range.contains(end)) end = entry.range.end;
  }
  return {range.begin, std::min(end, range.end)};
}

void note_outputs(GuestThread& thread, const Call& call, RecordedEvent& event) {
  constexpr uint64_t largest_unchecked = 64 << 10;
  const process::Memory& memory = thread.task().memory();
  const bool is_loose = event.result == -EFAULT || has_loose_outputs(call);
  std::vector<process::MapEntry> maps;
  for (AddressRange range : outputs_of(call, event.result, memory)) {
    if (is_loose || (event.result < 0 && range.size() > largest_unchecked)) {
      if (maps.empty()) maps = program_mappings(thread);
      range = writable_start(range, maps);
    }
    note_memory(memory, range, event);
  }
}

// Advice that fails at one mapping has been applied to those before it, and which one that was does not show.
void note_discarded_content(const process::Memory& memory, AddressRange range, std::span<const process::MapEntry> maps,
                            RecordedEvent& event) {
  for (const process::MapEntry& entry : maps) {
    if (entry.readable && entry.range.overlaps(range) && entry.range.end < range.end)
      note_memory(memory, common_part(entry.range, range), event);
  }
}

// A call that changes mappings can fail half way, and would not fail at the same place in a replay, whose files and
// holes are others. So the event says what has become of each part.
void note_failed_change(GuestThread& thread, const Call& call, RecordedEvent& event) {
  const std::vector<pmu::CodeChange> changes = pmu::changes_by(call.registers(), thread.task());
  if (changes.empty() || call[0] % page_size() != 0 || call.traits().replaying == Replaying::declined) return;
  const std::vector<process::MapEntry> maps = program_mappings(thread);
  for (const pmu::CodeChange& change : changes) {
    const bool is_advice = change.kind == pmu::CodeChange::discarded || change.kind == pmu::CodeChange::lost_at_fork;
    // With ENOMEM, advice has gone past the holes to every mapping.
    if (is_advice && event.result != -ENOMEM) {
      if (change.kind == pmu::CodeChange::discarded)
        note_discarded_content(thread.task().memory(), change.range, maps, event);
      continue;
    }
    Address described = change.range.begin;
    const auto note_hole = [&](Address end) {
      if (change.kind == pmu::CodeChange::unmapped && described < end)
        event.regions.push_back({.range = {described, end}, .unmapped = true});
    };
    for (const process::MapEntry& entry : maps) {
      if (!entry.range.overlaps(change.range)) continue;
      const AddressRange part = common_part(entry.range, change.range);
      note_hole(part.begin);
      if (change.kind != pmu::CodeChange::unmapped) event.regions.push_back({part, protection_of(entry)});
      described = part.end;
    }
    note_hole(change.range.end);
  }
}

// The maps give a path from our root if we can reach the file, and otherwise from that of the thread's mount namespace.
std::string link_to_loader(Tid tid, const process::MapEntry& entry) {
  const std::string root = fmt::format("/proc/{}/root", tid);
  const std::string prefix = link_target(root);
  if (prefix == "/") return root + entry.path;
  return entry.path.starts_with(prefix + "/") ? root + entry.path.substr(prefix.size()) : entry.path;
}

}  // namespace

void note_memory(const process::Memory& memory, AddressRange range, RecordedEvent& event) {
  std::string bytes = read_range(memory, range);
  if (!bytes.empty()) event.writes.push_back({range.begin, std::move(bytes)});
}

void note_own_memory(GuestThread& thread, const Call& call, RecordedEvent& event) {
  note_outputs(thread, call, event);
  if (event.result < 0) note_failed_change(thread, call, event);
}

void note_spawn(GuestThread& parent, GuestThread& child, const Call& call, RecordedEvent& event) {
  const SpawnWords words = spawn_words(call, parent.task().memory());
  if (words.parent_tid) note_memory(parent.task().memory(), {words.parent_tid, words.parent_tid + sizeof(Tid)}, event);
  if (!words.child_tid) return;
  const AddressRange word{words.child_tid, words.child_tid + sizeof(Tid)};
  event.foreign_writes.push_back({child.task().tid(), {word.begin, read_range(child.task().memory(), word)}});
}

void abandon_mutexes(Tid tid, const process::Memory& memory, RecordedEvent& event) {
  const std::vector<Address> words = robust_futexes(tid, memory);
  const int owner = words.empty() ? 0 : own_id(tid);
  for (const Address word : words) {
    abandon_futex(memory, word, owner);
    note_memory(memory, {word, word + sizeof(uint32_t)}, event);
  }
}

void note_exit(process::Task& task, const Call& call, RecordedEvent& event) {
  // A filter that kills a thread has turned another call into this one.
  event.denied = call.number != event.before->syscall_number();
  if (call.number != SYS_exit_group) return abandon_mutexes(task.tid(), task.memory(), event);
  for (const int tid : process::list_proc_folder(task.tid(), "task")) abandon_mutexes(Tid{tid}, task.memory(), event);
}

void note_program(GuestThread& thread, MappedFiles& files, RecordedEvent& event) {
  process::Task& task = thread.task();
  const std::string program_link = fmt::format("/proc/{}/exe", task.tid());
  const std::string program = link_target(program_link);
  event.file = files.store(program_link);
  event.after = task.registers();
  event.pid = task.pid();
  event.tid = task.tid();
  event.detail = task.name();
  event.result = thread.supervisor().call(thread, SYS_brk, {0});

  for (const process::MapEntry& entry : program_mappings(thread)) {
    Region& region = event.regions.emplace_back(Region{entry.range, protection_of(entry)});
    region.stack = entry.path == "[stack]";
    if (region.stack) note_memory(task.memory(), {task.registers().sp(), entry.range.end}, event);
    if (entry.inode == 0) continue;
    region.offset = entry.file_offset;
    region.file = entry.deleted || entry.path == program ? event.file : files.store(link_to_loader(task.tid(), entry));
    // The kernel clears the rest of the page in which the data ends.
    if (entry.writable) note_memory(task.memory(), {entry.range.end - page_size(), entry.range.end}, event);
  }
}

}  // namespace tally::replay
