#include "replay/diverge/paths.h"

#include <algorithm>

#include "core/escape.h"
#include "core/log.h"
#include "pmu/sampler/recorder.h"

namespace tally::replay {
namespace {

constexpr uint64_t marks_per_round = 2048;
constexpr uint64_t fewest_marks_per_thread = 8;
constexpr size_t most_steps_between_ticks = 20'000;

// Mark N of a thread is just before its tick N + 1 or, if it has no more, at its end.
struct ThreadPair {
  std::array<uint32_t, 2> threads{};
  uint64_t first = 0;  // the first mark that differs is from this one
  uint64_t last = 0;   // to this one, if any does
};

struct Mark {
  size_t pair = 0;
  uint64_t number = 0;
  std::array<uint64_t, 2> hashes{};
};

uint64_t ticks_of(const Timeline& timeline, uint32_t thread) {
  const std::vector<uint64_t>& events = timeline.threads().at(thread).events;
  return events.empty() ? 0 : timeline[events.back()].last_ticks;
}

Goal start_of_thread(const Timeline& timeline, uint32_t thread) {
  return {timeline.threads().at(thread).birth.value_or(0) + 1, thread, 0};
}

Goal goal_of_mark(const Timeline& timeline, uint32_t thread, uint64_t mark) {
  if (mark < ticks_of(timeline, thread)) return timeline.before_tick(thread, mark + 1);
  return timeline.goal_at(timeline.end_of(timeline.threads().at(thread).events.back()));
}

std::vector<uint32_t> children_of(const Timeline& timeline, uint32_t parent) {
  std::vector<uint32_t> children;
  for (const auto& [number, history] : timeline.threads()) {
    if (history.birth && timeline[*history.birth].thread == parent) children.push_back(number);
  }
  return children;
}

// Threads match by descent: the Nth child of one is the Nth child of its match.
std::vector<ThreadPair> match_threads(const Timeline& one, const Timeline& other) {
  std::vector<ThreadPair> pairs(1);
  for (size_t i = 0; i < pairs.size(); ++i) {
    const auto [mine, theirs] = pairs[i].threads;
    pairs[i].last = std::min(ticks_of(one, mine), ticks_of(other, theirs));
    const std::array children = {children_of(one, mine), children_of(other, theirs)};
    for (size_t n = 0; n < std::min(children[0].size(), children[1].size()); ++n) {
      const bool both_ran =
          !one.threads().at(children[0][n]).events.empty() && !other.threads().at(children[1][n]).events.empty();
      if (both_ran) pairs.push_back({{children[0][n], children[1][n]}});
    }
  }
  return pairs;
}

std::vector<Mark> spread_marks(std::span<const ThreadPair> pairs) {
  std::vector<Mark> marks;
  const uint64_t each = std::max(marks_per_round / pairs.size(), fewest_marks_per_thread);
  for (size_t i = 0; i < pairs.size(); ++i) {
    const uint64_t gap = (pairs[i].last - pairs[i].first) / each + 1;
    for (uint64_t mark = pairs[i].first + gap - 1; mark < pairs[i].last; mark += gap) marks.push_back({i, mark});
    marks.push_back({i, pairs[i].last});
  }
  return marks;
}

void hash_marks(IndexedRecording& side, size_t which, std::span<const ThreadPair> pairs, std::span<Mark> marks) {
  std::vector<std::pair<Goal, Mark*>> route;
  for (Mark& mark : marks) {
    route.emplace_back(goal_of_mark(side.timeline, pairs[mark.pair].threads.at(which), mark.number), &mark);
  }
  std::ranges::stable_sort(route, {}, [](const auto& stop) { return stop.first.event; });
  ReplaySession session(side.recording, side.timeline,
                        {.stops_at_ticks = true, .stops_often = true, .hashes_paths = true});
  for (const auto& [goal, mark] : route) {
    session.replayer().run(goal);
    const ReplayThread* replayed = session.replayer().find(goal.thread);
    // To end is not the same as to come to another branch.
    mark->hashes.at(which) =
        (replayed != nullptr ? Supervisor::path_hash(*replayed->thread) : 0) + (goal.in_ticks ? 0 : 1);
  }
}

// Returns those that differ, with narrower ranges.
std::vector<ThreadPair> narrow(std::span<IndexedRecording, 2> both, std::vector<ThreadPair> pairs) {
  std::vector<Mark> marks = spread_marks(pairs);
  explain("comparing {} threads at {} ticks", pairs.size(), marks.size());
  for (size_t which = 0; which < both.size(); ++which) hash_marks(both[which], which, pairs, marks);
  std::map<size_t, ThreadPair> differing;
  for (const Mark& mark : marks) {
    if (mark.hashes[0] == mark.hashes[1]) {
      pairs[mark.pair].first = mark.number + 1;
    } else {
      differing.try_emplace(mark.pair, ThreadPair{pairs[mark.pair].threads, pairs[mark.pair].first, mark.number});
    }
  }
  pairs.clear();
  for (const auto& [index, pair] : differing) pairs.push_back(pair);
  return pairs;
}

// A thread, from its last mark that is the same in both recordings.
class Stepper {
 public:
  Stepper(IndexedRecording& side, uint32_t thread, uint64_t differing_mark)
      : side_(side),
        thread_(thread),
        mark_(differing_mark),
        session_(side.recording, side.timeline, {.stops_at_ticks = true}) {
    session_.replayer().run(mark_ == 0 ? start_of_thread(side.timeline, thread)
                                       : side.timeline.before_tick(thread, mark_));
  }

  // By their place in a page, which is the same wherever a module is loaded.
  std::vector<uint64_t> instructions() {
    constexpr uint64_t page = 4096;
    std::vector<uint64_t> places;
    for (const ReplayThread* replayed = session_.replayer().find(thread_);
         replayed != nullptr && replayed->ticks <= mark_ && places.size() < most_steps_between_ticks;
         replayed = session_.step(thread_)) {
      places.push_back(replayed->thread->registers().pc().value % page);
    }
    return places;
  }

  PathSplit split_after(size_t steps) {
    Replayer& replayer = session_.replayer();
    for (size_t i = 0; i < steps; ++i) session_.step(thread_);
    const ReplayThread* replayed = replayer.find(thread_);
    if (replayed == nullptr) return {thread_, replayer.next_place()};
    PathSplit split{.thread = thread_,
                    .tick = ticks_so_far(),
                    .name = fmt::format("thread {} ({})", replayed->tid, printable(replayed->task().name())),
                    .source = describe_source(*replayed->thread),
                    .stack = pmu::describe_stack(*replayed->thread)};
    if ((replayed = session_.step(thread_)) != nullptr) {
      split.next_source = describe_source(*replayed->thread);
      split.tick = ticks_so_far();
    }
    split.next = replayer.next_place();
    return split;
  }

 private:
  uint64_t ticks_so_far() { return replay::ticks_so_far(session_.replayer().state(), side_.timeline); }

  IndexedRecording& side_;
  uint32_t thread_;
  uint64_t mark_;
  ReplaySession session_;
};

}  // namespace

std::optional<std::array<PathSplit, 2>> find_split(std::span<IndexedRecording, 2> both) {
  std::vector<ThreadPair> pairs = narrow(both, match_threads(both[0].timeline, both[1].timeline));
  while (std::ranges::any_of(pairs, [](const ThreadPair& pair) { return pair.first != pair.last; })) {
    pairs = narrow(both, std::move(pairs));
  }
  if (pairs.empty()) return std::nullopt;
  const ThreadPair earliest = std::ranges::min(pairs, {}, [&](const ThreadPair& pair) {
    return pair.last == 0 ? start_of_thread(both[0].timeline, pair.threads[0]).event
                          : both[0].timeline.before_tick(pair.threads[0], pair.last).event;
  });

  // It is usually the branch at the mark itself, but may be an indirect one after that, or a signal.
  const auto stepper = [&](size_t which) { return Stepper(both[which], earliest.threads.at(which), earliest.last); };
  const std::vector<uint64_t> one = stepper(0).instructions();
  const std::vector<uint64_t> other = stepper(1).instructions();
  const size_t common = one == other ? 0 : std::ranges::mismatch(one, other).in1 - one.begin();
  std::array<PathSplit, 2> splits;
  for (size_t which = 0; which < splits.size(); ++which)
    splits.at(which) = stepper(which).split_after(std::max<size_t>(common, 1) - 1);
  return splits;
}

}  // namespace tally::replay
