// The simulator's machines. Each is a recorded host and a model of its PMU, healthy but for one fault.
#pragma once

#include <map>
#include <span>

#include "pmu/counters/machine.h"
#include "pmu/sim/faulty_counter.h"

namespace tally::pmu::sim {

// Occasions on which a counter can go wrong.
enum class Occasion {
  system_call,
  page_fault,
  signal,
  sleep,
  preemption,
  migration,
  timer_interrupt,
  single_step,
  locked_instruction,
  rep_instruction,
  cpuid_instruction,
  vector_instruction,
  x87_instruction,
};
inline constexpr size_t occasion_count = static_cast<size_t>(Occasion::x87_instruction) + 1;

struct Miscount {
  Occasion occasion{};
  int64_t error = 1;
  uint64_t one_in = 1;
  bool spares_ticks = false;  // it affects only the generic events, instructions and branches
};

struct Model {
  CounterFaults counter;
  std::vector<Miscount> miscounts;

  int open_error = 0;  // the errno of every perf_event_open
  enum class Ticks { right, refused, zero, taken_only } ticks = Ticks::right;
  uint64_t tick_config = 0;  // for a CPU that is not in the table
  std::vector<int> dead_cpus;

  size_t counters = 8;
  size_t counters_in_use = 0;          // by the watchdog or another job
  size_t counters_backed = SIZE_MAX;   // the hypervisor lets the rest stall
  bool speculates_past_locks = false;  // as Zen's own event shows it
  bool stalls_checkpointed = false;    // an IN_TXCP counter stops soon after it is enabled again
  bool forgets_group_at_exit = false;  // members read 0 once their task has gone
  bool stamps_samples_late = false;    // precise samples have the time at which they were drained
  bool migration_loses_interrupt = false;
  uint64_t direct_read_bits = 64;  // that rdpmc returns

  std::map<counters::Ability, int> refusals;
  uint64_t seed = 1;
};

struct Scenario {
  std::string name;
  std::string summary;
  std::string host;  // for host::RecordedSource
  Model model;
  std::string rr_version;  // of the rr that is installed there, if any
};

std::span<const Scenario> all_scenarios();
// Throws, with suggestions.
const Scenario& find_scenario(std::string_view name);

}  // namespace tally::pmu::sim
