// Finds benchmarks whose harness fits its iterations to the clock. Such a one does the same amount of work however slow
// the code is, so it could never fail.
//
// To a program, a faster clock is the same as slower code. If its count falls under a faster clock and also grows under
// a slower one, it follows the clock. Work that timers start goes the other way, and the noise of a changed schedule or
// of printing another time does not keep step.
#pragma once

#include <functional>
#include <span>

#include "report/gate/run.h"

namespace tally::report::gate {

using Measure = std::function<std::vector<Run>(std::span<const Benchmark>)>;

// `runs` are the benchmarks' own, at the usual speed; null leaves one out. Returns why each is refused, or "".
std::vector<std::string> find_clock_followers(std::span<const Benchmark> benchmarks,
                                              std::span<const diff::Snapshot* const> runs, const Measure& measure);

}  // namespace tally::report::gate
