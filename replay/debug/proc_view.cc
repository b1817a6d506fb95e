#include "replay/debug/proc_view.h"

#include <algorithm>

#include "core/text.h"
#include "replay/guest/mappings.h"
#include "replay/replayer/image.h"
#include "replay/replayer/processes.h"

namespace tally::replay {
namespace {

// What follows /proc/PID/ or /proc/PID/task/TID/, if that is the debugged process.
std::string_view name_in_proc(Debugger& debugger, std::string_view path) {
  const std::vector<std::string_view> parts = split(path, '/');
  if (!path.starts_with("/proc/") || (parts.size() != 4 && (parts.size() != 6 || parts[3] != "task"))) return {};
  const auto has_id = [&](const ReplayThread* replayed) { return std::to_string(raw(replayed->pid)) == parts[2]; };
  return std::ranges::any_of(debugger.threads(), has_id) ? parts.back() : std::string_view();
}

// A replay maps copies of the files, and its heap and stack are plain memory.
std::string recorded_maps(Debugger& debugger) {
  const RecordedEvent& exec = debugger.exec_event();
  const AddressRange heap{{static_cast<uint64_t>(exec.result)}, debugger.space().heap_end};
  std::string text;
  for (const process::MapEntry& entry : visible_mappings(*debugger.current_thread().thread)) {
    if (is_scratch_memory(entry.range)) continue;
    std::string name = pmu::original_path_of(entry.path);
    if (name.empty() && heap.size() != 0 && entry.range.overlaps(heap)) name = "[heap]";
    if (entry.range.contains(exec.after.value().sp())) name = "[stack]";
    text += fmt::format("{:x}-{:x} {}{}{}{} {:08x} 00:00 {} {}\n", entry.range.begin.value, entry.range.end.value,
                        entry.readable ? 'r' : '-', entry.writable ? 'w' : '-', entry.executable ? 'x' : '-',
                        entry.shared ? 's' : 'p', entry.file_offset, entry.inode, name);
  }
  return text;
}

}  // namespace

std::optional<std::string> read_recorded_proc_file(Debugger& debugger, std::string_view path) {
  const std::string_view name = name_in_proc(debugger, path);
  if (name == "maps") return recorded_maps(debugger);
  if (name == "cmdline") return join(arguments_of(debugger.exec_event()), {"\0", 1}) + '\0';
  return std::nullopt;
}

std::optional<std::string> read_recorded_proc_link(Debugger& debugger, std::string_view path) {
  if (name_in_proc(debugger, path) != "exe") return std::nullopt;
  return debugger.recording().file(debugger.space().program).path;
}

}  // namespace tally::replay
