#include "replay/pin/proc_text.h"

#include <dirent.h>

#include <algorithm>
#include <cstring>

#include "core/files.h"
#include "core/text.h"

namespace tally::replay {
namespace {

// Gives the new text of a word, from its index in the line and the word itself.
using WordChange = std::function<std::string(size_t, std::string_view)>;

std::string change_words(std::string_view line, const WordChange& change) {
  std::string changed;
  const char* copied = line.data();
  for (size_t index = 0; const std::string_view word : split_words(line)) {
    changed.append(copied, word.data()) += change(index++, word);
    copied = word.data() + word.size();
  }
  return changed.append(copied, line.data() + line.size());
}

// Any other word stays as it is.
std::string map_id(std::string_view word, const IdMapping& map) {
  const std::optional<uint64_t> id = word.starts_with('0') ? std::nullopt : parse_unsigned(word, 10);
  return id && *id <= INT32_MAX ? std::to_string(map(static_cast<int>(*id))) : std::string(word);
}

class ProcTextPinner {
 public:
  ProcTextPinner(const VirtualIds& ids, const VirtualClock& clock, bool is_of_reader)
      : ids_(ids), clock_(clock), is_of_reader_(is_of_reader) {}

  // The name in brackets can hold anything, so the fields count from the last bracket.
  std::string process_stat(std::string_view text) const {
    const size_t name = text.find(' ');
    const size_t rest = text.rfind(')') + 1;
    if (name >= rest) return std::string(text);
    const WordChange change = [&](size_t index, std::string_view word) -> std::string {
      // The numbers that proc(5) gives them.
      enum : size_t { state = 3, parent, group, session, foreground = 8, first_faults = 10, user_time = 14 };
      enum : size_t { last_time = 17, start_time = 22, cpu = 39 };
      const size_t field = index + state;
      if (field == parent || field == group || field == session || field == foreground) return id(word);
      if (field == user_time) return cpu_ticks();
      if (field == start_time) return std::to_string(VirtualClock::first_uptime / VirtualClock::tick);
      if (field == state && word == "t") return is_of_reader_ ? "R" : "S";
      return (field >= first_faults && field <= last_time) || field == cpu ? "0" : std::string(word);
    };
    return id(text.substr(0, name)).append(text.substr(name, rest - name)) + change_words(text.substr(rest), change);
  }

  // Of status and fdinfo.
  std::string named_fields(std::string_view text) const {
    constexpr auto id_names = std::to_array<std::string_view>(
        {"Tgid:", "Ngid:", "Pid:", "PPid:", "TracerPid:", "NStgid:", "NSpid:", "NSpgid:", "NSsid:"});
    return change_lines(text, [&](std::string_view line) {
      const std::string_view name = line.substr(0, line.find(':') + 1);
      if (name == "lock:") return lock(line);
      if (name == "Cpus_allowed:") return std::string(name) + "\t1";
      if (name == "Cpus_allowed_list:") return std::string(name) + "\t0";
      if (name.ends_with("voluntary_ctxt_switches:")) return std::string(name) + "\t0";
      if (line == "State:\tt (tracing stop)")
        return std::string(is_of_reader_ ? "State:\tR (running)" : "State:\tS (sleeping)");
      return std::ranges::count(id_names, name) != 0 ? all_ids(line) : std::string(line);
    });
  }

  std::string all_ids(std::string_view text) const {
    return change_words(text, [&](size_t /*index*/, std::string_view word) { return id(word); });
  }

  std::string locks(std::string_view text) const {
    return change_lines(text, [&](std::string_view line) { return lock(line); });
  }

  // "NAME (ID, #threads: N)" starts it.
  std::string sched(std::string_view text) const {
    const size_t end = text.find(", #threads");
    if (end == std::string_view::npos) return std::string(text);
    const size_t start = text.rfind('(', end) + 1;
    return std::string(text.substr(0, start)) + id(text.substr(start, end - start)).append(text.substr(end));
  }

  std::string schedstat(std::string_view /*text*/) const {
    return fmt::format("{} 0 1\n", clock_.now(CLOCK_PROCESS_CPUTIME_ID));
  }

  // "notify: signal/pid.ID"
  std::string timers(std::string_view text) const {
    return change_lines(text, [&](std::string_view line) {
      const size_t start = line.starts_with("notify:") ? line.rfind('.') + 1 : line.size();
      return std::string(line.substr(0, start)) + id(line.substr(start));
    });
  }

  // The first line names the columns.
  std::string ipc_table(std::string_view text) const {
    const std::vector<std::string_view> columns = split_words(text.substr(0, text.find('\n')));
    const WordChange change = [&](size_t index, std::string_view word) {
      const std::string_view column = index < columns.size() ? columns[index] : "";
      if (column.ends_with("time") && word != "0" && word != column) return std::to_string(seconds(CLOCK_REALTIME));
      return column.ends_with("pid") ? id(word) : std::string(word);
    };
    return change_lines(text, [&](std::string_view line) { return change_words(line, change); });
  }

  std::string uptime(std::string_view /*text*/) const {
    const uint64_t ticks = clock_.now(CLOCK_BOOTTIME) / VirtualClock::tick;
    return fmt::format("{}.{:02} 0.00\n", ticks / 100, ticks % 100);
  }

  // As sysinfo(2) has it.
  std::string loadavg(std::string_view /*text*/) const { return fmt::format("0.00 0.00 0.00 1/1 {}\n", ids_.newest()); }

  // All the work that has been done is the program's, on the one CPU.
  std::string system_stat(std::string_view /*text*/) const {
    return fmt::format(
        "cpu  {0} 0 0 0 0 0 0 0 0 0\ncpu0 {0} 0 0 0 0 0 0 0 0 0\nintr 0\nctxt 0\nbtime {1}\nprocesses 0\n"
        "procs_running 0\nprocs_blocked 0\nsoftirq 0 0 0 0 0 0 0 0 0 0 0\n",
        cpu_ticks(), (clock_.now(CLOCK_REALTIME) - clock_.now(CLOCK_BOOTTIME)) / one_second);
  }

 private:
  static std::string change_lines(std::string_view text, const std::function<std::string(std::string_view)>& change) {
    std::vector<std::string> lines;
    for (const std::string_view line : split(text, '\n')) lines.push_back(change(line));
    return join(lines, "\n");
  }

  // The holder follows the kind of access.
  std::string lock(std::string_view line) const {
    std::string_view previous;
    return change_words(line, [&](size_t /*index*/, std::string_view word) {
      const std::string_view access = std::exchange(previous, word);
      return access == "READ" || access == "WRITE" || access == "UNLCK" ? id(word) : std::string(word);
    });
  }

  std::string id(std::string_view word) const {
    return map_id(word, [&](int real) { return ids_.visible(real); });
  }
  std::string cpu_ticks() const { return std::to_string(clock_.now(CLOCK_PROCESS_CPUTIME_ID) / VirtualClock::tick); }
  uint64_t seconds(clockid_t clock) const { return clock_.now(clock) / one_second; }

  const VirtualIds& ids_;
  const VirtualClock& clock_;
  bool is_of_reader_;  // to the kernel every thread is stopped for its tracer, but only the reader is running
};

using PinText = std::string (ProcTextPinner::*)(std::string_view) const;

// Null if the file has nothing that can be pinned.
PinText pinner_for(std::string_view path) {
  using Entry = std::pair<std::string_view, PinText>;
  static constexpr auto system_files = std::to_array<Entry>({{"uptime", &ProcTextPinner::uptime},
                                                             {"loadavg", &ProcTextPinner::loadavg},
                                                             {"stat", &ProcTextPinner::system_stat},
                                                             {"locks", &ProcTextPinner::locks},
                                                             {"sysvipc", &ProcTextPinner::ipc_table}});
  static constexpr auto process_files = std::to_array<Entry>({{"stat", &ProcTextPinner::process_stat},
                                                              {"status", &ProcTextPinner::named_fields},
                                                              {"fdinfo", &ProcTextPinner::named_fields},
                                                              {"children", &ProcTextPinner::all_ids},
                                                              {"sched", &ProcTextPinner::sched},
                                                              {"schedstat", &ProcTextPinner::schedstat},
                                                              {"timers", &ProcTextPinner::timers}});
  const std::vector<std::string_view> parts = split(path, '/');
  if (!path.starts_with("/proc/")) return nullptr;
  const bool is_of_process = parts.size() > 3 && parse_unsigned(parts[2], 10);
  const size_t name = is_of_process ? (parts.size() > 5 && parts[3] == "task" ? 5 : 3) : 2;
  const auto known = is_of_process ? std::span<const Entry>(process_files) : std::span<const Entry>(system_files);
  const auto found = std::ranges::find(known, parts[name], &Entry::first);
  return found == known.end() ? nullptr : found->second;
}

}  // namespace

std::string map_ids_in_path(std::string_view path, std::string_view directory, const IdMapping& map) {
  // The names that lead to the one in hand.
  std::vector<std::string_view> trail = path.starts_with('/') ? std::vector<std::string_view>() : split(directory, '/');
  std::erase(trail, "");
  std::vector<std::string> parts;
  for (const std::string_view part : split(path, '/')) {
    const bool is_id =
        !trail.empty() && trail[0] == "proc" && (trail.size() == 1 || (trail.size() == 3 && trail[2] == "task"));
    parts.push_back(is_id ? map_id(part, map) : std::string(part));
    if (part == ".." && !trail.empty()) {
      trail.pop_back();
    } else if (!part.empty() && part != "." && part != "..") {
      trail.push_back(part);
    }
  }
  return join(parts, "/");
}

bool can_pin_text(std::string_view path) { return pinner_for(path) != nullptr; }

std::string pin_proc_text(std::string_view path, std::string_view text, Tid reader, const VirtualIds& ids,
                          const VirtualClock& clock) {
  const bool is_of_reader = path.substr(0, path.rfind('/')).ends_with(fmt::format("/{}", reader));
  return (ProcTextPinner(ids, clock, is_of_reader).*pinner_for(path))(text);
}

std::string pin_proc_entries(std::string_view records, Content form, const VirtualIds& ids) {
  // Both forms start with the inode, the offset and the length. The type follows that, or is the record's last byte.
  constexpr size_t type_at = offsetof(dirent64, d_type);
  const bool type_is_last = form == Content::old_directory;
  const size_t name_at = type_at + (type_is_last ? 0 : 1);
  std::string pinned;
  while (records.size() > name_at) {
    dirent64 entry{};
    std::memcpy(&entry, records.data(), name_at);
    const std::string_view record = records.substr(0, std::max<size_t>(entry.d_reclen, name_at));
    records.remove_prefix(record.size());

    std::string name = map_id(record.substr(name_at, record.find('\0', name_at) - name_at),
                              [&](int real) { return ids.visible(real); });
    entry.d_ino = parse_unsigned(name, 10).value_or(1);
    entry.d_reclen = static_cast<uint16_t>(align_up(type_at + name.size() + 2, sizeof(uint64_t)));
    name.resize(entry.d_reclen - name_at);
    if (type_is_last) name.back() = record.back();
    pinned.append(reinterpret_cast<const char*>(&entry), name_at) += name;
  }
  return pinned;
}

}  // namespace tally::replay
