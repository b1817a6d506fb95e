// Per-thread counts under a tracer, which gives each thread counters of its own before its first instruction. This is
// for the kernels on which ThreadLedger hears nothing.
#pragma once

#include "pmu/perf/counter_set.h"

namespace tally::pmu::perf {

// Whether the kernel reports the final count of a thread that inherited a counter. From 5.13 on it did not, until a
// fix of late 2025 that stable kernels have taken too. So only a trial can tell.
bool kernel_reports_final_counts();
// Whether this process may trace its children.
bool may_trace();

class ThreadFollower {
 public:
  explicit ThreadFollower(CounterSet& counters) : counters_(counters) {}

  // At a thread's start, and again after each exec, which may change its id or cost it its counters.
  void begin(process::Task& task);
  void end(process::Task& task);

  // Adds an event's values to the thread rows.
  void share_out(size_t event, const EventSum& sum, Measurement& measurement) const;
  // Why the totals are incomplete; empty if they are not.
  const std::string& complaint() const { return complaint_; }

 private:
  CounterSet& counters_;
  std::map<const process::Task*, int> opened_as_;
  Measurement rows_;
  std::string complaint_;
};

}  // namespace tally::pmu::perf
