// Measures benchmarks, each in a `tally record` or `tally stat` process of its own.
#pragma once

#include <span>

#include "report/gate/suite.h"

namespace tally::cli::gate {

struct Run {
  std::optional<report::diff::Snapshot> counts;  // none if the run failed
  std::string error;
  std::string log;  // the end of a failed run's standard error
  uint64_t wall_time = 0;
};

// One Run for each benchmark. Throws only if it is interrupted, or has nowhere to work.
std::vector<Run> run_benchmarks(std::span<const Benchmark> benchmarks, size_t jobs);

}  // namespace tally::cli::gate
