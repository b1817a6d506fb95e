// Measures benchmarks, each in a `tally record` or `tally stat` process of its own.
#pragma once

#include <span>

#include "report/gate/run.h"

namespace tally::cli {

// One Run for each benchmark. Throws only if it is interrupted, or has nowhere to work.
std::vector<report::gate::Run> run_benchmarks(std::span<const report::gate::Benchmark> benchmarks, size_t jobs);

}  // namespace tally::cli
