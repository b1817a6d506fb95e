#include "pmu/perf/thinner.h"

#include <utility>

namespace tally::pmu::perf {
namespace {

// The samples after the last that is kept have nothing to stand for them. This holds them under 1% of all.
constexpr uint64_t least_strides = 256;

}  // namespace

uint64_t Thinner::admit(uint64_t trace_size) {
  ++seen_;
  if (++waiting_ < stride_) return 0;
  // Doubling k comes at k/(k+1) of the budget. So each stage lasts longer than the last, and all of them fit.
  const uint64_t threshold = budget_ - budget_ / (doublings_ + 2);
  if (budget_ != 0 && trace_size >= threshold && seen_ / least_strides >= 2 * factor()) ++doublings_;
  // A random stride, so that it cannot fall into step with threads that take turns.
  random_ = random_ * 6364136223846793005U + 1442695040888963407U;
  stride_ = 1 + (random_ >> 24) % (2 * factor() - 1);
  return std::exchange(waiting_, 0);
}

}  // namespace tally::pmu::perf
