#include <algorithm>

#include "core/escape.h"
#include "core/text.h"
#include "replay/diverge/inputs.h"
#include "replay/replayer/processes.h"

namespace tally::replay {
namespace {

constexpr size_t listed_inputs = 3;

std::string describe_side(char letter, const PathSplit& split) {
  const std::string next = split.next_source.empty() ? "ends.\n" : "goes on to\n" + split.next_source;
  return fmt::format("\nIn {}, at tick {}, {} {}Its stack was:\n{}", letter, split.tick, split.name, next, split.stack);
}

std::string describe_inputs(std::span<const std::string> inputs) {
  if (inputs.empty()) return "\nNo input of this thread differed.\n";
  std::string text = fmt::format("\nThe last input that differed:\n  {}\n", inputs.front());
  if (inputs.size() > 1) text += "Before that:\n  " + join(inputs.subspan(1), "\n  ") + "\n";
  return text;
}

// The first event from `event` on after which another thread runs, or else `end`.
uint64_t end_of_turn(const Timeline& timeline, uint64_t event, uint64_t end) {
  while (event < end && event + 1 < timeline.size() && timeline[event + 1].thread == timeline[event].thread) ++event;
  return std::min(event, end);
}

// What a thread reads from memory that it shares is no input, but depends on the schedule.
std::string describe_schedules(std::span<IndexedRecording, 2> both, const std::array<PathSplit, 2>& splits) {
  const Timeline& one = both[0].timeline;
  const Timeline& other = both[1].timeline;
  for (uint64_t mine = 0, theirs = 0;; ++mine, ++theirs) {
    mine = end_of_turn(one, mine, splits[0].next.event);
    theirs = end_of_turn(other, theirs, splits[1].next.event);
    const std::array is_over = {mine == splits[0].next.event, theirs == splits[1].next.event};
    if (is_over[0] && is_over[1]) return {};
    if (!is_over[0] && !is_over[1] && one[mine].thread == other[theirs].thread && one[mine].last == other[theirs].last)
      continue;
    return fmt::format(
        "The threads had also taken turns differently, from event {} on.\n",
        std::min(both[0].recording.numbers().number_of({mine}), both[1].recording.numbers().number_of({theirs})));
  }
}

}  // namespace

Comparison find_divergence(const std::string& first, const std::string& second) {
  std::array both = {IndexedRecording(first), IndexedRecording(second)};
  const std::string heading = fmt::format("A is {}, and B is {}.\n{}{}", printable(first), printable(second),
                                          format_warning(both[0].recording), format_warning(both[1].recording));
  const std::array programs = {both[0].recording.event(0).file, both[1].recording.event(0).file};
  if (!is_same_file(both, programs[0], programs[1])) {
    return {Comparison::not_comparable,
            fmt::format("{}They are not comparable: they ran different programs, or different builds ({} and {}).\n",
                        heading, printable(both[0].recording.file(programs[0]).path),
                        printable(both[1].recording.file(programs[1]).path))};
  }
  const std::optional<std::array<PathSplit, 2>> splits = find_split(both);
  if (!splits) {
    const std::array statuses = {both[0].recording.end().exit_status, both[1].recording.end().exit_status};
    const std::string text = fmt::format("{}Every thread takes the same path in both, for {} ticks in all.\n", heading,
                                         group_digits(both[0].recording.end().ticks));
    if (statuses[0] == statuses[1]) return {Comparison::same, text};
    return {Comparison::different,
            text + fmt::format("But the exit status is {} in A, and {} in B.\n", statuses[0], statuses[1])};
  }
  const auto& [one, other] = *splits;
  return {
      Comparison::different,
      fmt::format("{}They part ways at tick {}, at\n{}{}{}{}{}{}", heading, one.tick, one.source,
                  describe_side('A', one), describe_side('B', other), describe_starts(both, *splits),
                  describe_inputs(differing_inputs(both, *splits, listed_inputs)), describe_schedules(both, *splits))};
}

}  // namespace tally::replay
