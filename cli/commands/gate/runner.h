// Measures benchmarks, each in a `tally record` or `tally stat` process of its own, after its set-up and warm-up runs.
#pragma once

#include <span>

#include "report/gate/run.h"

namespace tally::cli {

struct RunnerOptions {
  size_t jobs = 1;
  // The gate's own files, which come and go. Programs do not see them when they list a folder.
  std::vector<std::string> unlisted;
};

// One Run for each benchmark. Throws only if it is interrupted, or has nowhere to work.
std::vector<report::gate::Run> run_benchmarks(std::span<const report::gate::Benchmark> benchmarks,
                                              const RunnerOptions& options);

}  // namespace tally::cli
