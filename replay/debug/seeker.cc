#include "replay/debug/seeker.h"

#include <algorithm>
#include <ranges>

namespace tally::replay {
namespace {

// In the Timeline's units of effort.
constexpr uint64_t shortest_checkpoint_interval = 100'000'000;
constexpr uint64_t short_way = 2'000'000;
constexpr uint64_t regular_checkpoints = 24;
constexpr size_t most_checkpoints = 40;

}  // namespace

Seeker::Seeker(ReplaySession& session, const Timeline& timeline)
    : session_(session),
      replayer_(session.replayer()),
      timeline_(timeline),
      checkpoint_interval_(
          std::max(shortest_checkpoint_interval, timeline[timeline.size() - 1].effort / regular_checkpoints)) {
  keep_checkpoint();
}

Moment Seeker::now() {
  const Moment moment = replayer_.now();
  return std::clamp(moment, timeline_.start_of(moment.event), timeline_.end_of(moment.event));
}

ReplayStop Seeker::advance(Moment to, const Traps& traps) {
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

void Seeker::seek(Moment to) {
  if (now() > to || now() < std::prev(checkpoints_.upper_bound(to))->first) return_to_checkpoint_before(to, true);
  // Whoever has gone back will probably go a little further.
  if (const uint64_t effort = timeline_.effort_at(to); effort > timeline_.effort_at(now()) + 2 * short_way) {
    advance(timeline_.moment_at(effort - short_way));
    keep_checkpoint();
  }
  advance(to);
}

ReplayThread& Seeker::seek(const Place& place) {
  if (place.tick) {
    const auto is_early = [&](const ReplayState& state) { return ticks_so_far(state, timeline_) < *place.tick; };
    const auto& [moment, checkpoint] = *std::ranges::find_if(
        checkpoints_ | std::views::reverse, [&](const auto& entry) { return is_early(entry.second.state); });
    if (!is_early(replayer_.state()) || now() < moment) replayer_.restore(checkpoint);
    if (now() < place.earliest) advance(place.earliest);
  } else {
    seek(place.earliest);
  }
  return session_.go_to(place);
}

void Seeker::return_to_checkpoint_before(Moment moment, bool or_at) {
  replayer_.restore(std::prev(or_at ? checkpoints_.upper_bound(moment) : checkpoints_.lower_bound(moment))->second);
}

void Seeker::keep_checkpoint() {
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

}  // namespace tally::replay
