// The last step for an occurrence with values: --where and --weight, then the thread's count and the trace.
#pragma once

#include "pmu/values/open_calls.h"
#include "pmu/values/sites.h"

namespace tally::pmu::values {

class Totals {
 public:
  Totals(const Job& job, const Sites& sites) : job_(job), sites_(sites), events_(job.events.size()) {}

  bool records() const { return job_.recorder != nullptr; }
  // Whether --where leaves it out, whatever the values that are unreadable turn out to be.
  bool rejects(const Pending& pending) const;
  void add(ThreadCounts& row, Pending& pending);
  // It is not known whether the occurrence counts.
  void add_doubtful(size_t event) { ++events_[event].doubtful; }

  // Adds what the reader of an event's total must know.
  void describe(size_t event, Measurement& measurement) const;

 private:
  struct Event {
    trace::QueryRemarks remarks;
    uint64_t kept = 0;
    uint64_t doubtful = 0;
    trace::SlotSet like_negative_ints = 0;  // of those that the query read with no type
  };

  void record(Pending& pending, uint64_t weight);

  const Job& job_;
  const Sites& sites_;
  std::vector<Event> events_;
};

}  // namespace tally::pmu::values
