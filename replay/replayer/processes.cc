#include "replay/replayer/processes.h"

#include <algorithm>
#include <tuple>

#include "core/cursor.h"
#include "core/escape.h"
#include "core/process/names.h"
#include "core/text.h"
#include "replay/replaying.h"

namespace tally::replay {
namespace {

std::string describe_end(const RecordedProcess& recorded) {
  if (!recorded.end || recorded.is_cut_short) return "running";
  return recorded.signal != 0 ? process::signal_name(recorded.signal) : std::to_string(recorded.exit_code);
}

// The event holds the stack, which starts with the number of arguments. Then come pointers to the arguments, and to
// the variables, each list ended by a null pointer.
std::vector<std::string> startup_strings(const RecordedEvent& exec, size_t list) {
  const Address top = exec.after.value().sp();
  const auto stack = std::ranges::find(exec.writes, top, &MemoryWrite::address);
  if (stack == exec.writes.end()) return {};
  Cursor pointers(as_bytes(stack->bytes), "the recorded program's arguments");
  Cursor strings = pointers;
  // The strings do not overlap. If they could, a small stack would hold gigabytes of them.
  Cursor room = pointers;
  pointers.read<uint64_t>();
  std::vector<std::string> found;
  for (size_t current = 0; current <= list;) {
    if (const auto place = pointers.read<Address>(); !place) {
      ++current;
    } else if (current == list) {
      strings.seek(place - top);
      room.skip(found.emplace_back(strings.read_c_string()).size());
    }
  }
  return found;
}

}  // namespace

std::vector<RecordedProcess> find_processes(Recording& recording, const Timeline& timeline) {
  std::vector<RecordedProcess> processes = {{.pid = recording.event(0).pid}};
  std::vector<size_t> living_threads = {1};
  std::map<uint32_t, size_t> process_of_thread = {{0, 0}};
  for (uint64_t number = 0; number < timeline.size(); ++number) {
    const EventKind kind = timeline[number].kind;
    if (kind != EventKind::exec && kind != EventKind::spawn && kind != EventKind::exit && kind != EventKind::death)
      continue;
    const RecordedEvent& event = recording.event(number);
    const size_t index = process_of_thread.at(event.thread);
    RecordedProcess& own = processes[index];
    if (kind == EventKind::exec) {
      own.arguments = arguments_of(event);
      own.program_start = number;
      own.first_thread = event.thread;
      living_threads[index] = 1;
    } else if (kind == EventKind::death) {
      own.end = number;
      own.signal = static_cast<int>(event.result);
      own.is_cut_short = event.cut_short;
    } else if (kind == EventKind::exit) {
      const Call call = Call::of(event.before.value());
      if (--living_threads[index] != 0 && call.number != SYS_exit_group) continue;
      own.end = number;
      own.exit_code = static_cast<uint8_t>(call[0]);
    } else if (const auto child = static_cast<uint32_t>(event.result); event.pid == own.pid) {
      process_of_thread[child] = index;
      ++living_threads[index];
    } else {
      process_of_thread[child] = processes.size();
      living_threads.push_back(1);
      processes.push_back({.pid = event.pid,
                           .parent = index,
                           .birth = number,
                           .arguments = own.arguments,
                           .program_start = number,
                           .first_thread = child});
    }
  }
  return processes;
}

bool is_crash_signal(int signal) {
  constexpr std::array signals = {SIGQUIT, SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGXCPU, SIGXFSZ, SIGSYS};
  return std::ranges::count(signals, signal) != 0;
}

const RecordedProcess* first_crash(std::span<const RecordedProcess> processes) {
  const auto rank = [](const RecordedProcess& each) {
    return std::tuple(!is_crash_signal(each.signal), !each.is_cut_short, each.end);
  };
  const RecordedProcess* first = nullptr;
  for (const RecordedProcess& each : processes) {
    if (each.signal != 0 && (first == nullptr || rank(each) < rank(*first))) first = &each;
  }
  return first;
}

const RecordedEvent& exec_of_space(Recording& recording, const Timeline& timeline, uint64_t space) {
  while (space != 0 && timeline[space].kind != EventKind::exec) space = timeline[space].space;
  return recording.event(space);
}

std::vector<std::string> arguments_of(const RecordedEvent& exec) { return startup_strings(exec, 0); }
std::vector<std::string> environment_of(const RecordedEvent& exec) { return startup_strings(exec, 1); }

std::string format_command(std::vector<std::string> arguments) {
  for (std::string& word : arguments) word = printable(quote_shell(word));
  return join(arguments, " ");
}

std::string format_warning(const Recording& recording) {
  const std::optional<std::string> warning = recording.warning();
  return warning ? "Note: " + printable(*warning) + "\n" : "";
}

std::string format_processes(std::span<const RecordedProcess> processes) {
  std::string text;
  const auto add_line = [&](const auto&... cells) { text += fmt::format("{:>8} {:>8} {:>9}  {}\n", cells...); };
  add_line("process", "parent", "exit", "command");
  for (const RecordedProcess& each : processes) {
    add_line(each.pid, each.parent ? std::to_string(raw(processes[*each.parent].pid)) : "-", describe_end(each),
             (each.has_own_program() ? "" : "(a fork of) ") + format_command(each.arguments));
  }
  return text;
}

std::string list_processes(const std::string& path) {
  Recording recording(path);
  return format_processes(find_processes(recording, Timeline(recording))) + format_warning(recording);
}

}  // namespace tally::replay
