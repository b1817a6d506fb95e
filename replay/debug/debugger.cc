#include "replay/debug/debugger.h"

#include <algorithm>

namespace tally::replay {
namespace {

// In the Timeline's units of effort.
constexpr uint64_t shortest_checkpoint_interval = 100'000'000;
constexpr uint64_t short_way = 2'000'000;
constexpr uint64_t regular_checkpoints = 24;
constexpr size_t most_checkpoints = 40;

}  // namespace

Debugger::Debugger(Recording& recording, const Destination& destination, std::array<int, 2> output)
    : recording_(recording),
      timeline_(recording),
      session_(recording, timeline_, {.output = output, .stops_at_ticks = true, .stops_often = true}),
      replayer_(session_.replayer()),
      checkpoint_interval_(
          std::max(shortest_checkpoint_interval, timeline_[timeline_.size() - 1].effort / regular_checkpoints)) {
  keep_checkpoint();
  const ReplayThread& replayed = session_.go_to(destination);
  traps_.space = replayed.space;
  last_stop_.thread = replayed.number;
  beginning_ = end_ = timeline_.start_of(replayed.space + 1);
  for (uint64_t event = beginning_.event; event < timeline_.size(); ++event) {
    if (timeline_[event].space != traps_.space) continue;
    end_ = timeline_.end_of(event);
    if (timeline_[event].kind == EventKind::fault) faults_.insert(event);
  }
}

Moment Debugger::now() {
  const Moment moment = replayer_.now();
  return std::clamp(moment, timeline_.start_of(moment.event), timeline_.end_of(moment.event));
}

std::vector<ReplayThread*> Debugger::threads() {
  std::vector<ReplayThread*> found;
  for (const auto& [number, replayed] : replayer_.state().threads) {
    if (replayed.space == traps_.space) found.push_back(replayer_.find(number));
  }
  return found;
}

std::string Debugger::describe_now() { return describe_moment(replayer_, recording_, timeline_, current_thread()); }

void Debugger::go_forward(std::optional<uint32_t> stepper, bool alone) {
  const Moment start = now();
  Stop arrival{Stop::end, timeline_[end_.event].thread};
  Moment limit = end_;
  if (start < end_ && timeline_[end_.event].kind == EventKind::death) {
    arrival = {Stop::signal, arrival.thread, timeline_[end_.event].signal};
  }
  if (const auto fault = faults_.lower_bound(start.event); fault != faults_.end() && *fault < end_.event) {
    limit = timeline_.start_of(*fault + 1);
    arrival = {Stop::signal, timeline_[*fault].thread, timeline_[*fault].signal};
  }
  if (stepper) {
    const Moment next = timeline_.step_forward(*stepper, start.event, replayer_.find(*stepper)->completed());
    if (next < limit || (next == limit && arrival.kind == Stop::end && start < limit)) {
      limit = next;
      arrival = {Stop::step, *stepper};
    }
  }
  Traps traps = traps_;
  traps.passed = replayer_.now();
  ReplayStop stop = advance(limit, traps);
  while (stepper && alone && stop.thread != *stepper &&
         (stop.kind == ReplayStop::breakpoint || stop.kind == ReplayStop::watchpoint)) {
    traps.passed = stop.cause;
    stop = advance(limit, traps);
  }
  stop.kind == ReplayStop::goal ? report(arrival) : report(stop);
}

void Debugger::go_back(std::optional<uint32_t> stepper) {
  if (stepper) return step_back(*stepper);
  for (Moment until = now(); beginning_ < until;) {
    const Moment from = std::prev(checkpoints_.lower_bound(until))->first;
    if (const std::optional<ReplayStop> trap = last_trap(from, until)) {
      seek(std::max(trap->cause, beginning_));
      return report(*trap);
    }
    until = from;
  }
  seek(beginning_);
  report({Stop::beginning, last_stop_.thread});
}

// The last trap between a checkpoint and a later moment, or the user's interrupt.
std::optional<ReplayStop> Debugger::last_trap(Moment from, Moment until) {
  if (traps_.breakpoints.empty() && traps_.watches.empty()) return std::nullopt;
  return_to(from);
  Traps traps = traps_;
  std::optional<ReplayStop> last;
  for (ReplayStop stop = advance(until, traps); stop.kind != ReplayStop::goal; stop = advance(until, traps)) {
    if (stop.kind == ReplayStop::interrupted) return ReplayStop{ReplayStop::interrupted, stop.thread, until};
    if (stop.cause < until) last = stop;
    if (stop.kind == ReplayStop::breakpoint) traps.passed = stop.cause;
  }
  return last;
}

void Debugger::step_back(uint32_t thread) {
  const Moment start = now();
  const std::optional<Moment> before = timeline_.step_back(thread, start.event, replayer_.find(thread)->completed());
  if (!before || *before < beginning_) return report({Stop::beginning, thread});
  seek(*before);
  if (traps_.watches.empty()) return report({Stop::step, thread});
  // Only running the instruction shows whether it touches what is watched.
  const ReplayStop stop = replayer_.run(timeline_.goal_at(start), {.space = traps_.space, .watches = traps_.watches});
  seek(*before);
  stop.kind == ReplayStop::watchpoint&& stop.thread == thread ? report(stop) : report({Stop::step, thread});
}

// Leaves checkpoints on the way.
ReplayStop Debugger::advance(Moment to, const Traps& traps) {
  for (;;) {
    const uint64_t effort = (timeline_.effort_at(now()) / checkpoint_interval_ + 1) * checkpoint_interval_;
    Moment waypoint = timeline_.moment_at(effort);
    if (timeline_.effort_at(waypoint) < effort && waypoint < to)
      waypoint = timeline_.start_of(std::min(waypoint.event + 1, to.event));
    if (waypoint >= to || waypoint <= now()) return replayer_.run(timeline_.goal_at(to), traps);
    if (const ReplayStop stop = replayer_.run(timeline_.goal_at(waypoint), traps); stop.kind != ReplayStop::goal)
      return stop;
    keep_checkpoint();
    // The Replayer asks only at intervals, which can be longer than the way between two checkpoints.
    if (traps.is_interrupted && traps.is_interrupted())
      return {ReplayStop::interrupted, timeline_[waypoint.event].thread};
  }
}

void Debugger::seek(Moment to) {
  const Moment checkpoint = std::prev(checkpoints_.upper_bound(to))->first;
  if (now() > to || now() < checkpoint) return_to(checkpoint);
  const Traps none{.space = traps_.space};
  // Whoever has gone back will probably go a little further.
  if (const uint64_t effort = timeline_.effort_at(to); effort > timeline_.effort_at(now()) + 2 * short_way) {
    advance(timeline_.moment_at(effort - short_way), none);
    keep_checkpoint();
  }
  advance(to, none);
}

void Debugger::return_to(Moment checkpoint) { replayer_.restore(checkpoints_.at(checkpoint)); }

void Debugger::keep_checkpoint() {
  const Moment here = now();
  if (checkpoints_.contains(here)) return;
  std::optional<Checkpoint> checkpoint = replayer_.save();
  if (!checkpoint) return;
  checkpoints_.emplace(here, std::move(*checkpoint));
  if (checkpoints_.size() <= most_checkpoints) return;

  // Give up the one that follows another most closely, but never the first or the newest.
  auto spare = checkpoints_.end();
  uint64_t least_gap = UINT64_MAX;
  for (auto at = std::next(checkpoints_.begin()); at != checkpoints_.end(); ++at) {
    const uint64_t gap = timeline_.effort_at(at->first) - timeline_.effort_at(std::prev(at)->first);
    if (at->first == here || gap >= least_gap) continue;
    least_gap = gap;
    spare = at;
  }
  replayer_.discard(spare->second);
  checkpoints_.erase(spare);
}

void Debugger::report(const ReplayStop& stop) {
  if (stop.kind == ReplayStop::interrupted) return report({Stop::signal, stop.thread, SIGINT});
  report({stop.kind == ReplayStop::breakpoint ? Stop::breakpoint : Stop::watchpoint, stop.thread, SIGTRAP, stop.watch});
}

void Debugger::report(Stop stop) {
  const ReplayThread* replayed = replayer_.find(stop.thread);
  if (replayed == nullptr || replayed->space != traps_.space) stop.thread = threads().at(0)->number;
  last_stop_ = stop;
}

}  // namespace tally::replay
