// `tally replay --list`. A recording holds neither the paths that a program named nor the data that it wrote, since a
// replay makes them again. So the list is taken from a replay.
#include <fcntl.h>

#include <climits>

#include "core/escape.h"
#include "core/process/names.h"
#include "core/text.h"
#include "replay/debug/descriptor_names.h"
#include "replay/replayer/processes.h"
#include "replay/replayer/replay_session.h"
#include "replay/syscalls/call_memory.h"

namespace tally::replay {
namespace {

constexpr size_t most_listed_bytes = 48;

// As C writes it, with "..." after the quotes if the whole was longer.
std::string quote_bytes(std::string_view bytes, uint64_t whole_size = 0) {
  std::string escaped;
  for (const char byte : bytes) {
    const size_t special = std::string_view("\n\t\r\"\\").find(byte);
    escaped += special != std::string_view::npos ? std::string{'\\', "ntr\"\\"[special]} : std::string{byte};
  }
  return fmt::format("\"{}\"{}", printable(escaped), whole_size > bytes.size() ? "..." : "");
}

std::string format_number(uint64_t value) {
  constexpr int64_t smallest_address = 1 << 22;
  // An int is passed with an upper half of either zeros or ones.
  const int64_t number = value <= UINT32_MAX ? static_cast<int32_t>(value) : static_cast<int64_t>(value);
  return number > -smallest_address && number < smallest_address ? std::to_string(number) : hex({value});
}

// What a call has read is not in memory yet.
std::string start_of_input(const Call& call, const RecordedEvent& event, const process::Memory& memory, uint64_t size) {
  std::string bytes;
  for (const AddressRange& buffer : buffers_of(call, memory, size)) {
    for (const MemoryWrite& write : event.writes) {
      if (write.address == buffer.begin) bytes += write.bytes.substr(0, buffer.size());
    }
  }
  return bytes;
}

// The table describes no plain values at the end of a call's arguments, except as the sizes of others.
size_t described_arguments(const Call& call) {
  size_t count = call.does(Action::exits) ? 1 : 0;
  for (size_t i = 0; const Argument& argument : call.row().arguments) {
    ++i;
    if (argument.role != Role::value || argument.extent != Extent::none)
      count = std::max({count, i, argument.count + size_t{1}});
  }
  return count;
}

class EventLister {
 public:
  EventLister(Recording& recording, std::optional<Pid> process, const std::function<void(std::string_view)>& print)
      : recording_(recording), timeline_(recording), process_(process), print_(print) {}

  void list() {
    if (process_) find_place(recording_, timeline_, {.process = process_});
    print_line("event", "tick", "thread", "what");
    add(0, 0, recording_.event(0), nullptr);
    std::optional<ReplaySession> session;
    const auto on_event = [&](ReplayThread& replayed, const RecordedEvent& event) {
      Replayer& replayer = session->replayer();
      add(replayer.state().next_event, replayer.event_number(), event, &replayed.task().memory());
    };
    try {
      session.emplace(recording_, timeline_, ReplayOptions{.on_event = on_event}).replayer().run();
    } catch (const Error& error) {
      const bool was_interrupted = error.exit_status() != 0 || error.error_number() == EPIPE;
      const EventNumbers& numbers = recording_.numbers();
      while (!was_interrupted && listed_ < numbers.number_of({timeline_.size()}))
        add(numbers.place_of(listed_).event, listed_, recording_.numbered_event(listed_), nullptr);
      throw;
    }
  }

 private:
  void print_line(const auto& event, const auto& tick, const auto& thread, std::string_view what) {
    print_(fmt::format("{:>8} {:>14} {:>8}  {}\n", event, tick, thread, what));
  }

  // `segment` is an index of the timeline, and `number` what users call the event.
  void add(uint64_t segment, uint64_t number, const RecordedEvent& event, const process::Memory* memory) {
    listed_ = number + 1;
    const Timeline::History& thread = timeline_.threads().at(event.thread);
    DescriptorNames& names = descriptors_[thread.pid];
    if (!process_ || thread.pid == process_) {
      // Only a replay shows when a call without a stop was made.
      const bool has_tick = memory != nullptr || !event.is_buffered;
      print_line(number, has_tick ? std::to_string(timeline_.all_ticks(segment, event.ticks)) : "-", raw(thread.tid),
                 describe_fully(event, thread.pid, names, memory));
    }
    if (event.kind == EventKind::exec) names.note_exec();
    if (event.kind == EventKind::spawn) descriptors_[event.pid] = names;
    if (event.kind != EventKind::syscall || !event.before) return;
    const Call call = Call::of(*event.before);
    const std::optional<uint64_t> path = memory != nullptr ? call.find(Role::path) : std::nullopt;
    names.note_call(call, event.result, path && call.does(Action::opens) ? memory->read_string({*path}, PATH_MAX) : "");
  }

  std::string describe_fully(const RecordedEvent& event, Pid pid, const DescriptorNames& names,
                             const process::Memory* memory) {
    std::string text = describe(event);
    if (event.kind == EventKind::spawn && event.pid != pid) return fmt::format("{} forks process {}", text, event.pid);
    if (is_call(event.kind) && event.before && event.kind != EventKind::exec && event.kind != EventKind::spawn) {
      const Call call = Call::of(*event.before);
      std::vector<std::string> arguments(described_arguments(call));
      for (size_t i = 0; i < arguments.size(); ++i) arguments[i] = describe_argument(call, i, event, names, memory);
      if (!arguments.empty()) text += "(" + join(arguments, ", ") + ")";
    }
    if (event.file != FileId::none) text += " of " + printable(recording_.file(event.file).path);
    if (event.kind == EventKind::exec) text += ": " + format_command(arguments_of(event));
    return text + describe_outcome(event);
  }

  static std::string describe_argument(const Call& call, size_t index, const RecordedEvent& event,
                                       const DescriptorNames& names, const process::Memory* memory) {
    const Argument& argument = call.row().arguments.at(index);
    const int integer = call.integer(index);
    if (argument.role == Role::descriptor || argument.role == Role::changed_descriptor) {
      if (integer == AT_FDCWD) return "AT_FDCWD";
      const std::string_view name = names.name_of(integer);
      return name.empty() ? std::to_string(integer) : fmt::format("{}<{}>", integer, printable(name));
    }
    if (argument.role == Role::signal && integer != 0) return process::signal_name(integer);
    if (memory == nullptr || call[index] == 0) return format_number(call[index]);
    if (argument.extent == Extent::string) return quote_bytes(memory->read_string(call.pointer(index), PATH_MAX));
    if (index != 1 || event.result < 0 || event.kind == EventKind::blocked) return format_number(call[index]);
    const uint64_t size = std::min<uint64_t>(event.result, most_listed_bytes);
    if (call.does(Action::writes)) return quote_bytes(transferred_bytes(call, *memory, size), event.result);
    if (call.does(Action::reads)) return quote_bytes(start_of_input(call, event, *memory, size), event.result);
    return format_number(call[index]);
  }

  Recording& recording_;
  Timeline timeline_;
  std::optional<Pid> process_;
  const std::function<void(std::string_view)>& print_;
  std::map<Pid, DescriptorNames> descriptors_;
  uint64_t listed_ = 0;
};

}  // namespace

void list_events(const std::string& path, std::optional<Pid> process,
                 const std::function<void(std::string_view)>& print) {
  Recording recording(path);
  EventLister(recording, process, print).list();
  print(format_warning(recording));
}

}  // namespace tally::replay
