#include <algorithm>

#include "core/error.h"
#include "core/text.h"
#include "report/diff/diff_text.h"
#include "report/gate/conditions.h"
#include "report/gate/lost_regions.h"
#include "report/gate/result.h"

namespace tally::report::gate {
namespace {

using diff::Change;
using diff::Diff;
using diff::EventCounts;
using diff::EventDiff;
using diff::Snapshot;
using diff::Verdict;

Result outcome(const Benchmark& benchmark, const Run& run, Status status, std::string message) {
  Result result = {.name = benchmark.name,
                   .status = status,
                   .message = std::move(message),
                   .log = run.log,
                   .wall_time = run.wall_time};
  if (!run.counts) return result;
  for (const EventCounts& event : run.counts->events) result.counts.emplace_back(event.name, event.total);
  return result;
}

// Whether `test` holds for the event and the change of any figure that may fail the gate.
bool any_judged_figure(const Diff& diff, const auto& test) {
  return std::ranges::any_of(diff.events, [&](const EventDiff& event) {
    return (event.is_total_judged && test(event, event.total())) ||
           std::ranges::any_of(event.regions,
                               [&](const auto& region) { return region.is_in_both && test(event, region.change); });
  });
}

bool has_gained(const Diff& diff) {
  return any_judged_figure(diff, [](const EventDiff& event, Change change) {
    return event.limit && event.limit->is_exceeded(change.after, change.before);
  });
}

bool has_changed(const Diff& diff) {
  return any_judged_figure(diff, [](const EventDiff& /*event*/, Change change) { return change.delta() != 0; });
}

void make_not_comparable(Diff& diff, std::vector<std::string> obstacles) {
  for (EventDiff& event : diff.events) event = {event.name, event.before, event.after, event.limit};
  diff = {.verdict = Verdict::not_comparable, .obstacles = std::move(obstacles), .events = std::move(diff.events)};
}

bool has_only_new_regions(const Diff& diff) {
  return !any_judged_figure(diff, [](const EventDiff& /*event*/, Change /*change*/) { return true; });
}

// Without the old profiles, the new ones would only bring a note for each event.
bool drop_unmatched_profiles(const Snapshot& before, Snapshot& after) {
  bool dropped = false;
  for (EventCounts& event : after.events) {
    if (!event.profile || before.find(event.name)->profile) continue;
    event.profile.reset();
    dropped = true;
  }
  return dropped;
}

// `before` has every event of `after`.
Diff compare_runs(const Benchmark& benchmark, Snapshot before, Snapshot after) {
  diff::Rules rules = benchmark.limits;
  for (const EventCounts& event : after.events) rules.events.push_back(event.name);
  const Doubts doubts = settle_conditions(before, after);
  const bool lacks_detail = drop_unmatched_profiles(before, after);
  Diff diff = compare(before, after, rules);
  if (diff.verdict == Verdict::not_comparable) return diff;

  const bool has_moved = diff.verdict == Verdict::regressed || has_gained(diff);
  if (doubts.has_older_pins && has_changed(diff)) {
    make_not_comparable(
        diff, {"the baseline is from an earlier Tally, whose pins gave other counts: renew it with --update"});
  } else if (has_moved && !doubts.host_differences.empty()) {
    make_not_comparable(diff, doubts.host_differences);
  } else if (auto lost = lost_regions(before, after, rules); !lost.empty() && diff.verdict == Verdict::pass) {
    make_not_comparable(diff, std::move(lost));
  } else if (has_only_new_regions(diff)) {
    make_not_comparable(diff, {"the baseline has none of its regions: add them with --update"});
  } else if (has_changed(diff)) {
    diff.notes.insert(diff.notes.end(), doubts.host_differences.begin(), doubts.host_differences.end());
    if (lacks_detail) {
      diff.notes.emplace_back(
          "the baseline has no detail file that matches it, so there are no functions or lines; an update of the old "
          "revision writes one");
    }
  }
  return diff;
}

}  // namespace

Result judge(const Benchmark& benchmark, const Snapshot* before, const Run& run) {
  if (!run.counts) return outcome(benchmark, run, Status::error, run.error);
  for (const EventCounts& event : run.counts->events) {
    if (before != nullptr && before->find(event.name) != nullptr) continue;
    return outcome(benchmark, run, Status::error,
                   fmt::format("the baseline has no count of {} for it: add one with --update", event.name));
  }
  Diff diff = compare_runs(benchmark, *before, *run.counts);
  const Status status = diff.verdict == Verdict::pass        ? Status::pass
                        : diff.verdict == Verdict::regressed ? Status::regressed
                                                             : Status::not_comparable;
  Result result = outcome(benchmark, run, status, describe_verdict(diff));
  result.has_gained = status == Status::pass && has_gained(diff);
  // A baseline that is too high hides the next regression.
  if (result.has_gained) diff.notes.emplace_back("a count fell by more than its limit: keep the gain with --update");
  result.diff = std::move(diff);
  return result;
}

Result judge_update(const Benchmark& benchmark, const Snapshot* before, const Run& first, const Run& second) {
  if (!first.counts) return outcome(benchmark, first, Status::error, first.error);
  Result repeat = judge(benchmark, &*first.counts, second);
  if (repeat.status == Status::error) return repeat;
  if (repeat.status != Status::pass || repeat.has_gained) {
    Result result = outcome(benchmark, second, Status::error,
                            "two runs differ by more than its limit: if the first fills a cache, set warm_up = 1; if "
                            "each changes its files, restore them in 'setup'");
    result.diff = std::move(repeat.diff);
    std::erase_if(result.diff.notes, [](const std::string& note) { return note.ends_with("--update"); });
    return result;
  }

  Result result = judge(benchmark, before, first);
  // The remedy of these is what is being done.
  for (std::string& obstacle : result.diff.obstacles) {
    if (obstacle.ends_with("--update")) obstacle.resize(std::min(obstacle.rfind(": "), obstacle.size()));
  }
  result.message =
      result.status == Status::error ? "new" : "against the old baseline, " + describe_verdict(result.diff);
  result.status = Status::updated;
  std::erase_if(result.diff.notes, [](const std::string& note) { return note.ends_with("--update"); });
  for (const EventDiff& event : repeat.diff.events) {
    if (event.total().delta() == 0) continue;
    result.diff.notes.push_back(
        fmt::format("{} differed between two runs: {}", event.name, describe_change(event.total())));
  }
  return result;
}

Status worst_status(std::span<const Result> results) {
  return std::ranges::max_element(results, {}, &Result::status)->status;
}

}  // namespace tally::report::gate
