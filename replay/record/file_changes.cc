#include "replay/record/file_changes.h"

#include <fcntl.h>
#include <sys/uio.h>

#include <algorithm>
#include <climits>

#include "core/process/proc_file.h"
#include "core/process/status.h"
#include "core/text.h"
#include "core/trace/container.h"
#include "pmu/tracing/code_changes.h"
#include "replay/guest/descriptors.h"
#include "replay/guest/namespaces.h"
#include "replay/syscalls/call_memory.h"

namespace tally::replay {
namespace {

// The first two lines of a descriptor's fdinfo.
struct OpenFile {
  uint64_t position = 0;
  uint64_t flags = 0;
};

OpenFile open_file_of(Tid tid, int descriptor) {
  const std::string text = process::read_proc_file(tid, fmt::format("fdinfo/{}", descriptor)).value_or("");
  const std::vector<std::string_view> lines = split(text, '\n');
  const auto number = [&](size_t line, int base) {
    return line < lines.size() ? parse_unsigned(trim(lines[line].substr(lines[line].find(':') + 1)), base).value_or(0)
                               : 0;
  };
  return {number(0, 10), number(1, 8)};
}

// The offsets to which a call of the write family has put `size` bytes.
AddressRange written_part(Tid tid, const Call& call, uint64_t size, const struct stat& file) {
  const OpenFile open = open_file_of(tid, call.integer(0));
  const bool has_flags = call.number == SYS_pwritev2;
  const std::optional<uint64_t> offset =
      has_flags && call[3] != UINT64_MAX ? std::optional(call[3]) : call.find(Role::file_offset);
  if (!offset) return {{open.position - size}, {open.position}};
  // Appending overrides the offset, unless another flag overrides that.
  const bool may_append = (open.flags & O_APPEND) != 0 || (has_flags && (call[5] & RWF_APPEND) != 0);
  if (!may_append) return {{*offset}, {*offset + size}};
  return {{std::min(*offset, file.st_size - size)}, whole_file.end};
}

AddressRange changed_part(Tid tid, const Call& call, int64_t result, const struct stat& file) {
  if (call.find(Role::file_size)) return {};
  if (call.number == SYS_fallocate) {
    if ((call[1] & ~uint64_t{FALLOC_FL_KEEP_SIZE}) == 0) return {};
    const bool shifts = (call[1] & (FALLOC_FL_COLLAPSE_RANGE | FALLOC_FL_INSERT_RANGE)) != 0;
    return {{call[2]}, shifts ? whole_file.end : Address{call[2] + call[3]}};
  }
  return call.does(Action::writes) && result >= 0 ? written_part(tid, call, result, file) : whole_file;
}

// A path by which we can reach the file whose content a call may have changed.
std::optional<std::string> link_to_changed_file(process::Task& task, const Call& call, int64_t result) {
  if (const std::optional<uint64_t> descriptor = call.find(Role::changed_descriptor)) {
    return process::descriptor_path(task.tid(), static_cast<int>(*descriptor));
  }
  if (const std::optional<uint64_t> name = call.find(Role::changed_path)) {
    const std::string path = task.memory().read_string({*name}, PATH_MAX);
    return fmt::format("/proc/{}/{}/{}", task.tid(), path.starts_with('/') ? "root" : "cwd", path);
  }
  if (!call.does(Action::opens) || !pmu::may_change_file(call.registers())) return std::nullopt;
  return process::descriptor_path(task.tid(), static_cast<int>(result));
}

// The thread of the recording whose /proc/ID/mem a descriptor is. A /proc that the program has mounted has its ids.
std::optional<Tid> memory_owner(Tid tid, int descriptor, const struct stat& file, const std::set<Pid>& processes) {
  const std::optional<Tid> named = process::memory_behind(tid, descriptor);
  struct stat ours{};
  if (!named || ::stat("/proc/self", &ours) != 0) return std::nullopt;
  if (ours.st_dev != file.st_dev) return thread_known_as(raw(*named), tid, processes);
  return process::is_our_tracee(*named) ? named : std::nullopt;
}

}  // namespace

void note_file_change(process::Task& task, const Call& call, MappedFiles& files, const std::set<Pid>& processes,
                      RecordedEvent& event) {
  constexpr std::array errors_half_way = {-EFAULT, -ENOSPC, -EDQUOT, -EIO};
  const int64_t result = event.result;
  if (result < 0 && std::ranges::count(errors_half_way, result) == 0) return;
  const std::optional<std::string> link = link_to_changed_file(task, call, result);
  struct stat file{};
  // Opening changes a file only by emptying it.
  if (!link || ::stat(link->c_str(), &file) != 0 || (call.does(Action::opens) && file.st_size != 0)) return;

  const bool wrote = call.does(Action::writes) && result >= 0;
  if (wrote) event.stream = output_stream(task.tid(), call.integer(0), file);
  if (event.stream != 0) event.output_checksum = trace::checksum_of(transferred_bytes(call, task.memory(), result));
  if (!S_ISREG(file.st_mode)) return;
  const auto part = [&] { return changed_part(task.tid(), call, result, file); };
  if (const auto owner =
          wrote && file.st_size == 0 ? memory_owner(task.tid(), call.integer(0), file, processes) : std::nullopt) {
    event.foreign_writes.push_back({*owner, {part().begin, transferred_bytes(call, task.memory(), result)}});
  }
  files.on_change(*link, file, part, event);
}

bool bypasses_memory(process::Task& task, const Call& call) {
  if (!call.does(Action::splices)) return false;
  const auto descriptor = static_cast<int>(call.find(Role::changed_descriptor).value());
  const std::optional<struct stat> file = process::descriptor_status(task.tid(), descriptor);
  return file && output_stream(task.tid(), descriptor, *file) != 0;
}

}  // namespace tally::replay
