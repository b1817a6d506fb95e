// Judging a run against the baseline, and writing up the results of a suite.
#pragma once

#include "core/terminal.h"
#include "report/gate/run.h"

namespace tally::report::gate {

// Worst last: a suite has the worst status of its benchmarks.
enum class Status { pass, updated, not_comparable, regressed, error };

struct Result {
  std::string name;
  Status status = Status::error;
  std::string message;
  std::string log;
  report::diff::Diff diff;                                   // has no events if there was nothing to compare
  std::vector<std::pair<std::string, diff::Figure>> counts;  // of this run, by event
  uint64_t wall_time = 0;
  bool has_gained = false;  // a figure fell by more than its limit
};

// `before` is null if the baseline lacks the benchmark.
Result judge(const Benchmark& benchmark, const diff::Snapshot* before, const Run& run);
// For --update: `second` must repeat `first` within the limits.
Result judge_update(const Benchmark& benchmark, const diff::Snapshot* before, const Run& first, const Run& second);
Status worst_status(std::span<const Result> results);

std::string to_text(std::span<const Result> results, size_t top, const Palette& paint);
std::string to_markdown(std::span<const Result> results, size_t top);
std::string to_junit(std::span<const Result> results, size_t top);
std::string to_json_text(std::span<const Result> results, size_t top);

}  // namespace tally::report::gate
