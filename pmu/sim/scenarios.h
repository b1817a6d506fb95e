// The simulator's machines. Each is a recorded host and a model of its PMU: either ideal but for one fault, or a common
// machine with all of its oddities.
#pragma once

#include <map>
#include <span>

#include "core/host/cpu.h"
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
  bool spares_ticks = false;  // it affects only instructions and branches of all kinds
};

struct Model {
  CounterFaults counter;
  std::vector<Miscount> miscounts;

  int open_error = 0;  // the errno of every perf_event_open
  // A hypervisor filters events where the guest's kernel writes them to the PMU. So they open, and stay at 0.
  enum class Offered { all, architectural, no_branches } offered = Offered::all;
  bool ticks_only_if_taken = false;
  uint64_t tick_config = 0;  // for a CPU that is not in the table
  std::vector<int> dead_cpus;

  size_t counters = 8;
  size_t small_core_counters = 0;      // if the small cores of a hybrid have another number
  bool cycle_counter = false;          // cycles have a counter of their own, as on Intel and Arm
  size_t counters_in_use = 0;          // by the watchdog or another job
  size_t counters_backed = SIZE_MAX;   // the hypervisor lets the rest stall
  bool speculates_past_locks = false;  // as Zen's own event shows it
  bool stalls_checkpointed = false;    // an IN_TXCP counter stops soon after it is enabled again
  bool forgets_group_at_exit = false;  // members read 0 once their task has gone
  bool stamps_samples_late = false;    // precise samples have the time at which they were drained
  bool migration_loses_interrupt = false;
  bool precise_samples = true;
  uint64_t direct_read_bits = 64;  // that rdpmc returns; 0 if user mode may not read counters

  std::map<counters::Ability, int> refusals;
  uint64_t seed = 1;
};

struct Scenario {
  std::string name;
  std::string summary;
  std::string host;  // for host::RecordedSource
  Model model;
  std::string rr_version;  // of the rr that is installed there, if any
  // Stated for the common machines: the one quirk that keeps rr from working there, or "" if it works.
  std::optional<std::string> blocker;
};

std::span<const Scenario> all_scenarios();
// The part of those that describes what people really have.
std::vector<Scenario> common_machines();
// The same host and faults, with another CPU. Throws if no CPU can have that id.
Scenario with_cpu(Scenario scenario, const host::CpuId& id);
// Throws, with suggestions.
const Scenario& find_scenario(std::string_view name);

}  // namespace tally::pmu::sim
