// The two meters of the perf engine.
#pragma once

#include "pmu/engine.h"
#include "pmu/perf/settings.h"

namespace tally::pmu::perf {

// What a meter is to supply.
struct Order {
  const Job& job;
  Settings settings;
  std::vector<size_t> indices;
  std::map<size_t, Count> promised;  // by event: the quality that it has at best, and why
};

inline constexpr std::string_view missed_threads_complaint =
    "the process kept starting threads while tally attached, so one may have been missed";

std::unique_ptr<Meter> make_counting_meter(Order order);
std::unique_ptr<Meter> make_sampling_meter(Order order);

}  // namespace tally::pmu::perf
