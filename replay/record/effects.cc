#include "replay/record/effects.h"

#include <algorithm>
#include <climits>

#include "core/error.h"
#include "core/files.h"
#include "core/mapping.h"
#include "core/text.h"
#include "core/trace/container.h"
#include "pmu/tracing/code_changes.h"
#include "replay/guest/descriptors.h"
#include "replay/guest/mappings.h"
#include "replay/syscalls/call_memory.h"

namespace tally::replay {
namespace {

// As offsets in the file, where that is easily known.
std::optional<AddressRange> changed_part(const Call& call, int64_t result) {
  if (call.find(Role::file_size)) return AddressRange{};
  const std::optional<uint64_t> offset = call.find(Role::file_offset);
  return offset && result >= 0 ? std::optional(AddressRange{{*offset}, {*offset + result}}) : std::nullopt;
}

// The file whose content a call has changed.
std::optional<struct stat> changed_file(process::Task& task, const Call& call, int64_t result) {
  if (const std::optional<uint64_t> descriptor = call.find(Role::changed_descriptor)) {
    return process::descriptor_status(task.tid(), static_cast<int>(*descriptor));
  }
  if (const std::optional<uint64_t> name = call.find(Role::changed_path)) {
    const std::string path = task.memory().read_string({*name}, PATH_MAX);
    const std::string ours = fmt::format("/proc/{}/{}/{}", task.tid(), path.starts_with('/') ? "root" : "cwd", path);
    struct stat file{};
    return ::stat(ours.c_str(), &file) == 0 ? std::optional(file) : std::nullopt;
  }
  if (!call.does(Action::opens) || !pmu::may_change_file(call.registers())) return std::nullopt;
  // Opening changes a file only by emptying it.
  const std::optional<struct stat> file = process::descriptor_status(task.tid(), static_cast<int>(result));
  return file && file->st_size == 0 ? file : std::nullopt;
}

void note_file_change(process::Task& task, const Call& call, MappedFiles& files, RecordedEvent& event) {
  constexpr std::array errors_half_way = {-EFAULT, -ENOSPC, -EDQUOT, -EIO};
  if (event.result < 0 && std::ranges::count(errors_half_way, event.result) == 0) return;
  const std::optional<struct stat> file = changed_file(task, call, event.result);
  if (!file) return;
  const bool wrote = call.does(Action::writes) && event.result >= 0;
  if (wrote) event.stream = output_stream(task.tid(), call.integer(0), *file);
  if (event.stream != 0)
    event.output_checksum = trace::checksum_of(transferred_bytes(call, task.memory(), event.result));
  if (!S_ISREG(file->st_mode)) return;
  if (const auto owner =
          wrote && file->st_size == 0 ? process::memory_behind(task.tid(), call.integer(0)) : std::nullopt) {
    throw Error(fmt::format("cannot record: the program writes to memory through /proc/{}/mem", *owner));
  }
  files.on_change(*file, changed_part(call, event.result), event);
}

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
  for (AddressRange range : outputs_of(call, event.result, memory)) {
    if (event.result == -EFAULT || (event.result < 0 && range.size() > largest_unchecked)) {
      range = writable_start(range, program_mappings(thread));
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

}  // namespace

void note_memory(const process::Memory& memory, AddressRange range, RecordedEvent& event) {
  std::string bytes = read_range(memory, range);
  if (!bytes.empty()) event.writes.push_back({range.begin, std::move(bytes)});
}

Error unrecordable_call(process::Task& task, const Call& call) {
  return Error(
      fmt::format("cannot record: {} makes the system call {}, which is not supported", task.name(), name_of(call)),
      "turn that off in the program, or count it with --deterministic instead");
}

void note_call(GuestThread& thread, const Call& call, MappedFiles& files, RecordedEvent& event) {
  process::Task& task = thread.task();
  const Replaying replaying = call.traits().replaying;
  if (replaying == Replaying::if_it_fails && event.result >= 0) throw unrecordable_call(task, call);
  note_outputs(thread, call, event);
  if (event.result < 0) note_failed_change(thread, call, event);
  if (event.result >= 0 && replaying == Replaying::mmap) files.on_mmap(task, call, event);
  note_file_change(task, call, files, event);
}

bool bypasses_memory(process::Task& task, const Call& call) {
  if (!call.does(Action::splices)) return false;
  const auto descriptor = static_cast<int>(call.find(Role::changed_descriptor).value());
  const std::optional<struct stat> file = process::descriptor_status(task.tid(), descriptor);
  return file && output_stream(task.tid(), descriptor, *file) != 0;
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
    region.file = entry.deleted || entry.path == program ? event.file : files.store(entry.path);
    // The kernel clears the rest of the page in which the data ends.
    if (entry.writable) note_memory(task.memory(), {entry.range.end - page_size(), entry.range.end}, event);
  }
}

}  // namespace tally::replay
