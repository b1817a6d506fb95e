#include "replay/replayer/place.h"

#include <algorithm>
#include <ranges>

#include "replay/replayer/processes.h"

namespace tally::replay {
namespace {

Place place_before(const Timeline& timeline, uint64_t event) {
  return place_at(timeline, timeline.end_of(event), timeline[event].thread);
}

Place place_after(const Timeline& timeline, uint64_t event, uint32_t thread) {
  return place_at(timeline, timeline.start_of(std::min(event + 1, timeline.size() - 1)), thread);
}

Place place_of_event(Recording& recording, const Timeline& timeline, uint64_t number) {
  if (const uint64_t last = recording.numbers().number_of({timeline.size() - 1}); number > last) {
    throw Error(fmt::format("there is no event {}: the last of {} is {}", number, recording.path(), last),
                "see them with --list");
  }
  // Nothing is before the first event, which loads the program.
  if (number == 0) return place_after(timeline, 0, 0);
  const auto [event, call] = recording.numbers().place_of(number);
  if (call == EventPlace::itself) return place_before(timeline, event);
  const uint32_t thread = timeline[event].thread;
  return {
      .goal = {.event = event, .thread = thread, .call = call}, .earliest = timeline.start_of(event), .thread = thread};
}

Place place_of_tick(Recording& recording, const Timeline& timeline, uint64_t tick) {
  if (tick > recording.end().ticks) {
    throw Error(fmt::format("there is no tick {}: {} ends at tick {}", tick, recording.path(), recording.end().ticks),
                "give one from 0 to that");
  }
  if (tick == 0) return place_after(timeline, 0, 0);
  const Goal goal = timeline.before_tick(tick);
  return {goal, timeline.start_of(*goal.event), tick, goal.thread};
}

// A long run can give an id out again, so there may be several.
std::vector<RecordedProcess> chosen_processes(Recording& recording, const Timeline& timeline, std::optional<Pid> pid) {
  std::vector<RecordedProcess> chosen = find_processes(recording, timeline);
  std::erase_if(chosen, [&](const RecordedProcess& each) { return pid && each.pid != pid; });
  if (!chosen.empty()) return chosen;
  for (const auto& [number, history] : timeline.threads()) {
    if (history.tid != main_thread(*pid)) continue;
    throw Error(fmt::format("{} is a thread of process {}", *pid, history.pid),
                fmt::format("use --process {}", history.pid));
  }
  throw Error(fmt::format("{} has no process {}", recording.path(), *pid), "see them with --processes");
}

// Shells, make and the like pass on the status of the child that failed.
const RecordedProcess& origin_of_status(std::span<const RecordedProcess> processes) {
  size_t origin = 0;
  for (size_t ancestor = SIZE_MAX; ancestor != origin;) {
    ancestor = origin;
    for (size_t i = ancestor + 1; i < processes.size(); ++i) {
      if (processes[i].parent == ancestor && processes[i].shell_status() == processes[0].shell_status()) origin = i;
    }
  }
  return processes[origin];
}

}  // namespace

Place place_at(const Timeline& timeline, Moment moment, uint32_t thread) {
  return {.goal = timeline.goal_at(moment), .earliest = moment, .thread = thread};
}

Place find_place(Recording& recording, const Timeline& timeline, const Destination& destination) {
  Place place = destination.tick ? place_of_tick(recording, timeline, *destination.tick)
                                 : place_of_event(recording, timeline, destination.event.value_or(0));
  if (!destination.crash && !destination.process) return place;
  const std::vector<RecordedProcess> processes = chosen_processes(recording, timeline, destination.process);
  if (destination.crash) {
    if (const RecordedProcess* crashed = first_crash(processes)) return place_before(timeline, *crashed->end);
    throw Error(destination.process ? fmt::format("process {} was not ended by a signal", *destination.process)
                                    : fmt::format("no process of {} was ended by a signal", recording.path()),
                "--processes shows how each ended");
  }
  if (!destination.tick && !destination.event)
    return place_after(timeline, processes[0].program_start, processes[0].first_thread);
  if (std::ranges::none_of(processes, [&](const auto& each) { return each.lives_before(place.earliest.event); })) {
    throw Error(fmt::format("process {} is not alive at that moment", *destination.process),
                fmt::format("see its events with --list --process {}", *destination.process));
  }
  place.process = destination.process;
  return place;
}

Destination find_failure(const std::string& path) {
  Recording recording(path);
  const Timeline timeline(recording);
  const std::vector<RecordedProcess> processes = find_processes(recording, timeline);
  const RecordedProcess* culprit = &origin_of_status(processes);
  // A command that had to be ended was probably waiting for its youngest descendant.
  if (processes[0].signal == SIGTERM || processes[0].signal == SIGINT) {
    culprit = &*std::ranges::find_if(processes | std::views::reverse,
                                     [&](const RecordedProcess& each) { return each.lives_before(*processes[0].end); });
  }
  const RecordedProcess* const crashed = first_crash(processes);
  if (crashed != nullptr && (crashed == culprit || (culprit->signal == 0 && is_crash_signal(crashed->signal))))
    return {.crash = true};
  if (culprit->signal != 0) return {.crash = true, .process = culprit->pid};
  return {.event = recording.numbers().number_of({culprit->end.value_or(timeline.size() - 1)})};
}

std::string program_at(const std::string& path, const Destination& destination) {
  Recording recording(path);
  const Timeline timeline(recording);
  const Place place = find_place(recording, timeline, destination);
  const Pid pid = place.process.value_or(timeline.threads().at(place.thread).pid);
  // A process is in one address space until its next event, or was until its last.
  uint64_t space = 0;
  for (uint64_t event = 0; event < timeline.size(); ++event) {
    if (timeline.threads().at(timeline[event].thread).pid != pid) continue;
    space = timeline[event].space;
    if (event >= place.earliest.event) break;
  }
  return recording.file(exec_of_space(recording, timeline, space).file).path;
}

}  // namespace tally::replay
