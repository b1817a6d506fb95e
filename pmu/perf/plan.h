// Which counters a job needs, on which CPUs and in which groups, and how their readings add up. No I/O.
#pragma once

#include "pmu/engine.h"
#include "pmu/perf/descriptor.h"
#include "pmu/perf/topology.h"

namespace tally::pmu::perf {

struct PlannedCounter {
  enum Role { adds, subtracts, assists };

  size_t event = 0;  // an index of Job::events
  Role role = adds;
  perf_event_attr attr{};
  unsigned least_precise = 0;  // how far attr.precise_ip may be lowered
  int cpu = -1;
  std::optional<size_t> leader;  // an earlier counter of the plan
  bool partial = false;          // the event has no PMU on some of the CPUs where a thread may run
};

using Plan = std::vector<PlannedCounter>;

struct PlanContext {
  Topology topology;
  bool on_each_cpu = false;  // follow a thread with one counter for each CPU; the whole system always is
  bool kernel_allowed = false;
};

// The counters for one thread, or for the whole system. An event that is only read at samples joins the group of the
// first that is sampled. Throws if an event has no PMU on the chosen CPUs.
Plan plan_counters(const Job& job, std::span<const size_t> indices, const PlanContext& context);
// The CPUs on which the target is watched. Throws if one that it names is not online.
std::vector<int> watched_cpus(const Target& target, const Topology& topology);

// Has the kernel stamp an event's records with its id, thread, CPU and the time of monotonic_now(). Events that share
// a group or a ring must agree on the clock.
void stamp_records(perf_event_attr& attr);
// An event that counts nothing, to own a ring or carry notifications.
perf_event_attr make_dummy_attr();

struct CounterReading {
  const PlannedCounter* counter = nullptr;
  int tid = -1;                    // as in Scope
  std::optional<Reading> reading;  // none if it was pinned, and lost its place
  size_t opening = 0;              // the same for counters that were opened on a thread together
};

struct EventSum {
  Count count;       // without the engine's name
  uint64_t raw = 0;  // before scaling
  uint64_t time_running = 0;
  std::map<int, uint64_t> by_cpu;
  std::map<int, uint64_t> by_thread;
};

// A count that was off the PMU for any time is `estimated`, and scaled if it was multiplexed;
// one that never reached the PMU is `incomplete`.
// `least_time` is for counters that were opened once and inherited: how long the threads are known to have run.
EventSum sum_readings(size_t event, std::span<const CounterReading> readings, uint64_t least_time = 0);

// Lowers a count's quality, and says why.
void degrade(Count& count, Quality quality, std::string_view reason);

}  // namespace tally::pmu::perf
