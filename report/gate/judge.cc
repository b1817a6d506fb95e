#include <algorithm>

#include "core/command_line.h"
#include "core/error.h"
#include "report/diff/diff_text.h"
#include "report/gate/result.h"

namespace tally::report::gate {
namespace {

using diff::Diff;
using diff::EventCounts;
using diff::Snapshot;
using diff::Verdict;

Result failure(const Benchmark& benchmark, const Run& run, std::string message) {
  return {.name = benchmark.name, .message = std::move(message), .log = run.log, .wall_time = run.wall_time};
}

// In a gate a changed command, or a region that has come or gone, would leave something unchecked.
Snapshot with_gate_conditions(Snapshot run) {
  run.conditions["the command"] = join_command_line(run.command);
  for (const EventCounts& event : run.events) {
    for (const auto& [name, value] : event.regions) run.conditions["the region " + name] = "counted";
  }
  return run;
}

Diff compare_runs(const Benchmark& benchmark, const Snapshot& before, const Snapshot& after) {
  diff::Rules rules = benchmark.limits;
  for (const EventCounts& event : after.events) rules.events.push_back(event.name);
  Snapshot old = before;
  if (after.statistics.contains("independent_of_pins")) old.conditions["pinned"] = after.conditions.at("pinned");
  return compare(with_gate_conditions(old), with_gate_conditions(after), rules);
}

// A baseline that is too high hides the next regression.
void note_gains(Diff& diff) {
  for (const diff::EventDiff& event : diff.events) {
    if (!event.limit || !event.limit->is_exceeded(event.after.value, event.before.value)) continue;
    diff.notes.push_back(event.name + " fell by more than its limit: keep the gain with --update");
  }
}

}  // namespace

Result judge(const Benchmark& benchmark, const Snapshot* before, const Run& run) {
  if (!run.counts) return failure(benchmark, run, run.error);
  for (const EventCounts& event : run.counts->events) {
    if (before != nullptr && before->find(event.name) != nullptr) continue;
    return failure(benchmark, run,
                   fmt::format("the baseline has no count of {} for it: add one with --update", event.name));
  }
  Diff diff = compare_runs(benchmark, *before, *run.counts);
  if (diff.verdict == Verdict::pass) note_gains(diff);
  const Status status = diff.verdict == Verdict::pass        ? Status::pass
                        : diff.verdict == Verdict::regressed ? Status::regressed
                                                             : Status::not_comparable;
  std::string message = describe_verdict(diff);
  return {benchmark.name, status, std::move(message), "", std::move(diff), run.wall_time};
}

Result judge_update(const Benchmark& benchmark, const Snapshot* before, const Run& first, const Run& second) {
  if (!first.counts) return failure(benchmark, first, first.error);
  Result repeat = judge(benchmark, &*first.counts, second);
  if (repeat.status == Status::error) return repeat;
  if (repeat.status != Status::pass ||
      compare_runs(benchmark, *second.counts, *first.counts).verdict != Verdict::pass) {
    Result result = failure(benchmark, second,
                            "two runs differ by more than its limit: 'tally stat --deterministic --repeat 5' says why");
    result.diff.events = std::move(repeat.diff.events);
    return result;
  }

  Result result = judge(benchmark, before, first);
  if (result.status == Status::error) result.diff = compare_runs(benchmark, *first.counts, *first.counts);
  result.message = result.status == Status::error ? "new" : "against the old baseline, " + result.message;
  result.status = Status::updated;
  std::erase_if(result.diff.notes, [](const std::string& note) { return note.ends_with("--update"); });
  for (const diff::EventDiff& event : repeat.diff.events) {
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
