// Per-thread counts of a launched program, with no tracer.
//
// The kernel reports the final count of each thread that inherited a counter. The first thread holds the counter
// itself, so its share is what remains of the total.
#pragma once

#include <set>

#include "pmu/perf/collector.h"
#include "pmu/perf/counter_set.h"
#include "pmu/perf/exec_watch.h"

namespace tally::pmu::perf {

class ThreadLedger final : private RecordConsumer {
 public:
  // Readies a plan, which has a counter for each CPU: no other kind of inherited counter may have a ring.
  static void prepare(Plan& plan);
  // `counters` are open on `first`. Throws if the rings cannot be had.
  ThreadLedger(Pid first, const CounterSet& counters, const std::vector<int>& cpus);

  void finish() { collector_.finish(); }
  // After finish(). Adds an event's values to the thread rows.
  void share_out(size_t event, const EventSum& sum, Measurement& measurement) const;
  // Why some rows have no values; empty if all have.
  std::string gap() const;
  // Why the totals are incomplete; empty if they are not.
  std::string complaint() const { return collector_.overflowed() ? "" : execs_.complaint(); }
  // False if records were lost, and with them perhaps the sign of a program that the kernel hid.
  bool saw_every_exec() const { return !collector_.overflowed(); }
  const std::set<std::string>& mapped_files() const { return mapped_files_; }

 private:
  struct Row {
    Pid pid{};
    Tid tid{};
    std::string name;
    bool running = true;
    std::map<size_t, int64_t> values;
  };

  void take(const Record& record) override;
  Row& row(Pid pid, Tid tid);
  void add_ring(const Descriptor& event, const perf_event_attr& attr, size_t size);

  std::map<uint64_t, const PlannedCounter*> counters_;  // by id
  std::deque<Row> rows_;
  std::map<std::pair<Pid, Tid>, Row*> by_id_;
  ExecWatch execs_;
  std::set<std::string> mapped_files_;  // those with code
  std::deque<Descriptor> notifiers_;
  Collector collector_;
};

}  // namespace tally::pmu::perf
