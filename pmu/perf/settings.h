// What a job may ask of the perf engine alone.
#pragma once

#include <functional>
#include <optional>

#include "pmu/measurement.h"

namespace tally::pmu::perf {

// What was counted since the previous interval.
struct Interval {
  uint64_t end = 0;  // nanoseconds since counting began
  std::vector<Count> counts;
  std::map<int, std::map<size_t, uint64_t>> cpus;
};

struct Settings {
  // Counting.
  bool per_cpu = false;               // fill in Measurement::cpus
  std::optional<bool> trace_threads;  // by default, where only a tracer can give counts by thread
  uint64_t interval = 0;
  std::function<void(const Interval&)> on_interval;  // called on another thread, and once more at the end

  // Sampling.
  std::optional<uint64_t> stack_bytes;  // by default as many as the ring buffers allow; 0 follows frame pointers
  std::optional<uint64_t> buffer_size;  // of each CPU's ring
  uint64_t size_budget = 0;             // of the trace, in bytes; 0 never thins the samples
};

}  // namespace tally::pmu::perf
