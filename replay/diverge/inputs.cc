#include "replay/diverge/inputs.h"

#include <algorithm>
#include <set>

#include "core/escape.h"
#include "core/text.h"
#include "replay/replayer/processes.h"

namespace tally::replay {
namespace {

size_t digest_of(Recording& recording, FileId file) {
  size_t digest = recording.file(file).size;
  recording.read_file(file, [&](uint64_t offset, Bytes part) {
    digest = digest * 31 + offset + std::hash<std::string_view>()(as_text(part));
  });
  return digest;
}

// Oldest first: the numbers of the events that brought something into the thread, or into an ancestor before its birth.
std::vector<uint64_t> input_events(const IndexedRecording& side, const PathSplit& split,
                                   std::span<const EventKind> kinds) {
  const Timeline& timeline = side.timeline;
  const EventNumbers& numbers = side.recording.numbers();
  const auto is_input = [&](EventKind kind) { return std::ranges::count(kinds, kind) != 0; };
  std::vector<uint64_t> events;
  const Timeline::History* history = &timeline.threads().at(split.thread);
  for (EventPlace end = split.next;; history = &timeline.threads().at(timeline[end.event].thread)) {
    for (const uint64_t event : history->events) {
      const uint64_t own = numbers.number_of({event});
      for (uint64_t number = numbers.number_of({event, 0}); number <= own && number < numbers.number_of(end);
           ++number) {
        if (is_input(number == own ? timeline[event].kind : EventKind::syscall)) events.push_back(number);
      }
    }
    if (!history->birth) break;
    end = {*history->birth};
  }
  std::ranges::sort(events);
  return events;
}

std::string quote_input(std::string_view bytes, size_t differs_at) {
  constexpr size_t shown = 24;
  const size_t start = std::min(differs_at - differs_at % (shown / 2), bytes.size());
  const std::string_view part = bytes.substr(start, shown);
  const bool is_text =
      std::ranges::all_of(part, [](char c) { return c == '\n' || c == '\t' || (c >= ' ' && c <= '~'); });
  std::string text = is_text ? '"' + printable(part) + '"' : "";
  for (const char byte : is_text ? "" : part.substr(0, shown / 2)) {
    text += fmt::format("{}{:02x}", text.empty() ? "" : " ", static_cast<uint8_t>(byte));
  }
  return (start != 0 ? "... " : "") + text + (start + part.size() < bytes.size() ? " ..." : "");
}

std::string written_bytes(const RecordedEvent& event) {
  std::string bytes;
  for (const MemoryWrite& write : event.writes) bytes += write.bytes;
  for (const FileUpdate& update : event.updates) bytes += update.bytes;
  return bytes;
}

// How they differ, or nothing.
std::optional<std::string> compare_inputs(std::span<IndexedRecording, 2> both, const RecordedEvent& one,
                                          const RecordedEvent& other) {
  const auto versus = [](std::string_view what, const auto& first, const auto& second) {
    return fmt::format("{} {} in A, and {} in B", what, first, second);
  };
  if (describe(one) != describe(other)) return "is " + describe(other) + " in B";
  if (one.kind == EventKind::handler) {
    if (one.instructions == other.instructions) return std::nullopt;
    return versus("came after instruction", group_digits(one.instructions), group_digits(other.instructions));
  }
  if (one.kind == EventKind::varying) {
    for (const NamedRegister& named : general_registers()) {
      const std::array values = {named.in(*one.after), named.in(*other.after)};
      const bool is_result = values[0] != named.in(*one.before) || values[1] != named.in(*other.before);
      if (is_result && values[0] != values[1]) return versus("gave", hex({values[0]}), hex({values[1]}));
    }
    return std::nullopt;
  }
  if (one.file != FileId::none && other.file != FileId::none && !is_same_file(both, one.file, other.file)) {
    return fmt::format("mapped {}, which is not the same in both", printable(both[0].recording.file(one.file).path));
  }
  const std::array bytes = {written_bytes(one), written_bytes(other)};
  if (bytes[0] != bytes[1] && one.kind == EventKind::exec) return "had other arguments, environment or random bytes";
  if (bytes[0] != bytes[1]) {
    const size_t at = std::ranges::mismatch(bytes[0], bytes[1]).in1 - bytes[0].begin();
    return versus("gave", quote_input(bytes[0], at), quote_input(bytes[1], at));
  }
  return one.result != other.result ? std::optional(versus("returned", one.result, other.result)) : std::nullopt;
}

}  // namespace

bool is_same_file(std::span<IndexedRecording, 2> both, FileId first, FileId second) {
  return digest_of(both[0].recording, first) == digest_of(both[1].recording, second);
}

std::vector<std::string> differing_inputs(std::span<IndexedRecording, 2> both, const std::array<PathSplit, 2>& splits,
                                          size_t limit) {
  using enum EventKind;
  std::map<uint64_t, std::string, std::greater<>> found;
  // Up to the split both make the same calls, but signals come as they please.
  for (const std::vector<EventKind>& kinds : {std::vector{exec, syscall, varying}, std::vector{handler}}) {
    const std::array events = {input_events(both[0], splits[0], kinds), input_events(both[1], splits[1], kinds)};
    const size_t paired = std::min(events[0].size(), events[1].size());
    for (size_t which = 0; which < events.size(); ++which) {
      if (events.at(which).size() == paired) continue;
      const uint64_t number = events.at(which).back();
      found[both[0].recording.numbers().number_of(splits[0].next)] =
          fmt::format("{} (event {}) came in {} only", describe(both[which].recording.numbered_event(number)), number,
                      which == 0 ? 'A' : 'B');
    }
    // The dynamic loader alone reads the time stamp counter often enough to fill the list.
    std::set<std::string> instructions;
    for (size_t i = paired, wanted = limit; i-- != 0 && wanted != 0;) {
      const RecordedEvent one = both[0].recording.numbered_event(events[0][i]);
      const std::optional<std::string> how = compare_inputs(both, one, both[1].recording.numbered_event(events[1][i]));
      if (!how || (one.kind == varying && !instructions.insert(one.detail).second)) continue;
      found[events[0][i]] = fmt::format("{} (event {} of A) {}", describe(one), events[0][i], *how);
      --wanted;
    }
  }
  std::vector<std::string> inputs;
  for (auto& [event, text] : found) {
    if (inputs.size() < limit) inputs.push_back(std::move(text));
  }
  return inputs;
}

std::string describe_starts(std::span<IndexedRecording, 2> both, const std::array<PathSplit, 2>& splits) {
  std::array<std::vector<std::string>, 2> arguments;
  std::array<std::set<std::string>, 2> environments;
  std::array<size_t, 2> sizes{};
  for (size_t side = 0; side < both.size(); ++side) {
    const std::vector<uint64_t> execs = input_events(both[side], splits.at(side), std::array{EventKind::exec});
    const RecordedEvent exec = both[side].recording.numbered_event(execs.empty() ? 0 : execs.back());
    arguments.at(side) = arguments_of(exec);
    for (const std::string& variable : environment_of(exec)) environments.at(side).insert(variable);
    sizes.at(side) = join(arguments.at(side), " ").size() + join(environment_of(exec), " ").size();
  }
  std::string text;
  if (arguments[0] != arguments[1]) {
    text = fmt::format("The program had other arguments:\n  A: {}\n  B: {}\n", format_command(arguments[0]),
                       format_command(arguments[1]));
  }
  std::vector<std::string> unshared;
  std::ranges::set_symmetric_difference(environments[0], environments[1], std::back_inserter(unshared));
  // The values can be secrets.
  for (std::string& variable : unshared) variable = printable(variable.substr(0, variable.find('=')));
  unshared.erase(std::ranges::unique(unshared).begin(), unshared.end());
  if (!unshared.empty()) text += fmt::format("The environment differed in: {}\n", join(unshared, ", "));
  if (sizes[0] != sizes[1]) {
    text +=
        "Their lengths differ, which moves the stack. If the runs part in a string function for that reason alone,\n"
        "record them again with arguments and variables of equal length.\n";
  }
  return text.empty() ? text : "\n" + text;
}

}  // namespace tally::replay
