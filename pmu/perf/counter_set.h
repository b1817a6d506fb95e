#pragma once

#include <deque>

#include "pmu/perf/plan.h"

namespace tally::pmu::perf {

// Ids, in order.
std::vector<int> list_processes();
std::vector<int> list_threads(Pid pid);

// Whether this user may watch the kernel.
bool may_watch_kernel();

// Opens one counter at the highest precision that the PMU accepts. Never throws.
Descriptor open_planned(const PlannedCounter& counter, int tid, const Descriptor* leader = nullptr);

// A plan, opened on some threads or on the whole system.
class CounterSet {
 public:
  struct Member {
    const PlannedCounter* counter;
    int tid;  // as in Scope
    Descriptor descriptor;
    size_t row;  // in what read() returns
  };

  CounterSet(const Job& job, Plan plan) : job_(job), plan_(std::move(plan)) {}

  // For a child that has yet to exec. Counting starts when it does, and passes to its descendants.
  void open_on_launch(Pid pid);
  // For each thread of a running process and their descendants or, with no pid, for the whole system. False if
  // threads kept starting meanwhile, so that one may have been missed.
  bool open_on_attach(std::optional<Pid> pid);
  // For one thread alone. Returns its counters, which are none if it has gone.
  std::vector<const Member*> open_on_thread(int tid);
  void enable_thread(int tid) const;
  // Keeps the last readings of a thread's counters.
  void close_thread(int tid);

  void enable() const;
  void disable() const;
  // Of every counter that was ever opened, in that order.
  std::vector<CounterReading> read() const;
  const Plan& plan() const { return plan_; }
  const std::deque<Member>& members() const { return members_; }

 private:
  void anchor(Pid pid);

  const Job& job_;
  Plan plan_;
  std::deque<Member> members_;
  std::vector<CounterReading> rows_;  // with readings for those that are closed
  std::vector<Descriptor> anchors_;
};

}  // namespace tally::pmu::perf
