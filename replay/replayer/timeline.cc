#include "replay/replayer/timeline.h"

#include <algorithm>

#include "core/process/syscall_result.h"

namespace tally::replay {
namespace {

constexpr uint64_t effort_per_event = 50'000;

// The count at which a thread stands just before an event, and just after it.
uint64_t completed_before(const RecordedEvent& event) {
  const bool traps_after = event.kind == EventKind::fault && event.result == SIGTRAP;
  const bool counted = is_call(event.kind) || event.kind == EventKind::varying || traps_after;
  return event.instructions - (counted && event.instructions != 0 ? 1 : 0);
}

uint64_t completed_after(const RecordedEvent& event) {
  const bool restarts = event.kind == EventKind::syscall && process::awaits_restart(event.result);
  const bool stays_in_call = event.kind == EventKind::blocked || event.kind == EventKind::spawn || restarts;
  return stays_in_call ? completed_before(event) : event.instructions;
}

}  // namespace

Timeline::Timeline(Recording& recording) {
  std::map<uint32_t, Segment> next = {{0, {}}};  // how each thread's next segment starts
  uint64_t ticks = 0;
  uint64_t effort = 0;
  for (uint64_t number = 0; number < recording.end().events; ++number) {
    const RecordedEvent& event = recording.event(number);
    const auto start = next.find(event.thread);
    if (start == next.end() || event.ticks < start->second.first_ticks)
      recording.fail_invalid("events are out of order");
    if (number == 0 && event.kind != EventKind::exec) recording.fail_invalid("it does not start with a program");
    if (event.ticks - start->second.first_ticks > UINT64_MAX - ticks)
      recording.fail_invalid("its ticks do not fit in 64 bits");
    Segment& segment = segments_.emplace_back(start->second);
    segment.kind = event.kind;
    segment.signal = static_cast<uint8_t>(event.result);
    segment.thread = event.thread;
    // With no registers, the count may include a call that never completes.
    const bool stays = event.kind == EventKind::death || (event.kind == EventKind::handler && !event.before);
    segment.last = stays ? segment.first : std::max(completed_before(event), segment.first);
    segment.last_ticks = event.ticks;
    segment.all_ticks = std::exchange(ticks, ticks + event.ticks - segment.first_ticks);
    segment.effort =
        std::exchange(effort, effort + segment.last - segment.first + effort_per_event * (1 + event.calls.size()));
    threads_[event.thread].events.push_back(number);

    start->second.first = completed_after(event);
    start->second.first_ticks = event.ticks;
    if (event.kind == EventKind::exec) start->second.space = number;
    if (number == 0) threads_[0] = {.tid = event.tid, .events = {0}, .pid = event.pid};
    if (event.kind != EventKind::spawn) continue;
    const auto child = static_cast<uint32_t>(event.result);
    if (next.contains(child)) recording.fail_invalid("a thread starts twice");
    next[child] = {.space = event.shares_memory ? segment.space : number};
    threads_[child] = {.tid = event.tid, .birth = number, .pid = event.pid};
  }
  if (ticks != recording.end().ticks) recording.fail_invalid("its ticks do not add up");
}

Goal Timeline::goal_at(Moment moment) const {
  const Segment& segment = (*this)[moment.event];
  return {moment.event, segment.thread, moment.instructions <= segment.first ? 0 : moment.instructions};
}

Goal Timeline::before_tick(uint64_t tick) const {
  const auto found = std::prev(std::ranges::lower_bound(segments_, tick, {}, &Segment::all_ticks));
  return before_tick(found->thread, found->first_ticks + (tick - found->all_ticks));
}

Goal Timeline::before_tick(uint32_t thread, uint64_t tick) const {
  const std::vector<uint64_t>& events = threads_.at(thread).events;
  const auto found =
      std::ranges::lower_bound(events, tick, {}, [&](uint64_t event) { return (*this)[event].last_ticks; });
  return {*found, thread, tick - 1, true};
}

uint64_t Timeline::all_ticks(uint64_t event, uint64_t own_ticks) const {
  return (*this)[event].all_ticks + (own_ticks - (*this)[event].first_ticks);
}

uint64_t Timeline::effort_at(Moment moment) const {
  const Segment& segment = (*this)[std::min(moment.event, size() - 1)];
  return segment.effort + std::clamp(moment.instructions, segment.first, segment.last) - segment.first;
}

Moment Timeline::moment_at(uint64_t effort) const {
  const auto found = std::prev(std::ranges::upper_bound(segments_, effort, {}, &Segment::effort));
  return {static_cast<uint64_t>(found - segments_.begin()),
          std::min(found->first + (effort - found->effort), found->last)};
}

std::optional<Moment> Timeline::step_back(uint32_t thread, uint64_t event, uint64_t completed) const {
  const std::vector<uint64_t>& events = threads_.at(thread).events;
  for (auto at = std::ranges::upper_bound(events, event); at != events.begin();) {
    const Segment& segment = (*this)[*--at];
    if (segment.first < completed) return Moment{*at, std::min(completed - 1, segment.last)};
  }
  return std::nullopt;
}

Moment Timeline::step_forward(uint32_t thread, uint64_t event, uint64_t completed) const {
  const std::vector<uint64_t>& events = threads_.at(thread).events;
  for (auto at = std::ranges::lower_bound(events, event); at != events.end(); ++at) {
    const Segment& segment = (*this)[*at];
    if (segment.last > completed) return {*at, std::max(completed + 1, segment.first)};
  }
  const bool runs_again = !events.empty() && events.back() >= event && events.back() + 1 < size();
  return runs_again ? start_of(events.back() + 1) : Moment{size()};
}

}  // namespace tally::replay
