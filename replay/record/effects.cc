#include "replay/record/effects.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <climits>

#include "core/error.h"
#include "core/files.h"
#include "core/mapping.h"
#include "core/text.h"
#include "core/trace/container.h"
#include "replay/guest/descriptors.h"
#include "replay/syscalls/syscalls.h"

namespace tally::replay {
namespace {

// The descriptor whose file a call has changed.
std::optional<int> changed_descriptor(const Call& call, int64_t result) {
  switch (call.number) {
    case SYS_ftruncate:
    case SYS_fallocate:
    case SYS_sendfile: return call.integer(0);
    case SYS_splice: return call.integer(2);
    case SYS_open:
    case SYS_openat:
      if ((call[call.number == SYS_open ? 1 : 2] & O_TRUNC) == 0) return std::nullopt;
      [[fallthrough]];
    case SYS_creat: return static_cast<int>(result);
    default: return call.writes() ? std::optional(call.integer(0)) : std::nullopt;
  }
}

// As offsets in the file, where that is easily known.
std::optional<AddressRange> changed_part(const Call& call, int64_t result) {
  if (call.number == SYS_ftruncate) return AddressRange{};
  if (call.number == SYS_pwrite64) return AddressRange{call.pointer(3), call.pointer(3) + result};
  return std::nullopt;
}

void note_file_change(process::Task& task, const Call& call, MappedFiles& files, RecordedEvent& event) {
  if (call.number == SYS_truncate) {
    const std::string path = task.memory().read_string(call.pointer(0), PATH_MAX);
    const std::string ours = fmt::format("/proc/{}/{}/{}", task.tid(), path.starts_with('/') ? "root" : "cwd", path);
    if (struct stat file{}; ::stat(ours.c_str(), &file) == 0) files.on_change(file, AddressRange{}, event);
    return;
  }
  const std::optional<int> descriptor = changed_descriptor(call, event.result);
  const std::optional<struct stat> file =
      descriptor ? process::descriptor_status(task.tid(), *descriptor) : std::nullopt;
  if (!file) return;
  if (call.writes()) event.stream = output_stream(task.tid(), *descriptor, *file);
  if (event.stream != 0) event.output_checksum = trace::checksum_of(written_by(call, task.memory(), event.result));
  if (!S_ISREG(file->st_mode)) return;
  if (const auto owner =
          file->st_size == 0 && call.writes() ? process::memory_behind(task.tid(), *descriptor) : std::nullopt) {
    throw Error(fmt::format("cannot record: the program writes to memory through /proc/{}/mem", *owner));
  }
  files.on_change(*file, changed_part(call, event.result), event);
}

}  // namespace

void note_memory(const process::Memory& memory, AddressRange range, RecordedEvent& event) {
  std::string bytes = read_range(memory, range);
  if (!bytes.empty()) event.writes.push_back({range.begin, std::move(bytes)});
}

void note_call(process::Task& task, const Call& call, MappedFiles& files, RecordedEvent& event) {
  const auto outputs = outputs_of({call, event.result, task.memory()});
  if (!outputs) {
    throw Error(
        fmt::format("cannot record: the program makes the system call {}, which is not supported", name_of(call)),
        "turn that off in the program, or count it with --deterministic instead");
  }
  for (const AddressRange& range : *outputs) note_memory(task.memory(), range, event);
  if (event.result < 0) return;
  if (call.number == SYS_mmap) files.on_mmap(task, call, event);
  note_file_change(task, call, files, event);
}

bool bypasses_memory(process::Task& task, const Call& call) {
  if (call.number != SYS_sendfile && call.number != SYS_splice && call.number != SYS_tee) return false;
  const int descriptor = call.integer(call.number == SYS_sendfile ? 0 : call.number == SYS_tee ? 1 : 2);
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

std::vector<process::MapEntry> program_mappings(GuestThread& thread) {
  const std::vector<AddressRange> ours = Supervisor::own_memory(thread);
  std::vector<process::MapEntry> maps = process::read_maps(thread.task().tid());
  std::erase_if(maps, [&](const process::MapEntry& entry) {
    return entry.path.starts_with("[v") ||
           std::ranges::any_of(ours, [&](const AddressRange& range) { return range.overlaps(entry.range); });
  });
  return maps;
}

int protection_of(const process::MapEntry& entry) {
  return (entry.readable ? PROT_READ : 0) | (entry.writable ? PROT_WRITE : 0) | (entry.executable ? PROT_EXEC : 0);
}

}  // namespace tally::replay
