// What to ask of the kernel in order to sample, and how to judge what came of it. No I/O.
#pragma once

#include "pmu/perf/sample_sink.h"

namespace tally::pmu::perf {

struct SampleShape {
  uint64_t stack_bytes = 0;    // 0 follows frame pointers
  bool counts_losses = false;  // the kernel has PERF_FORMAT_LOST
};

// As much stack as leaves room in a ring for the samples of a busy moment.
uint64_t stack_bytes_for_ring(const Job& job, std::span<const size_t> indices, size_t ring_size);
// The counters of a job that records, each sampled one with the same Layout.
Plan plan_sampling(const Job& job, std::span<const size_t> indices, const PlanContext& context,
                   const SampleShape& shape);
// On each CPU, an event that tells of mappings, names, forks, exits and, for thread-time, context switches.
Plan plan_notifications(const Job& job, std::span<const size_t> indices, const Topology& topology);

// What the user should know of precise events on a CPU of this vendor.
std::vector<std::string> precision_notes(const Job& job, std::span<const size_t> indices, std::string_view vendor);

// Lowers the quality of `count` where samples are missing. `counters` is how many countdowns ran, since each may end
// with most of a period uncounted.
void judge_samples(const events::Event& event, uint64_t period, const SampleSink::Books& books, uint64_t counters,
                   Count& count);

}  // namespace tally::pmu::perf
