// Runs the checks on a machine, CPU by CPU, and draws the verdicts.
#pragma once

#include <functional>

#include "virt-checks/check.h"
#include "virt-checks/result.h"

namespace tally::checks {

struct Plan {
  std::vector<int> cpus;  // empty for all that are allowed
  Level required = Level::rr;
  Level last_level = Level::advice;  // checks of later levels are left out
  bool thorough = false;
  std::string rr_version;
  // The event to test on a kind of core. By default, its ticks.
  std::function<Subject(const host::Cpu&, const host::CoreGroup&)> event;
  // For each check, which then runs in a process of its own. With 0 they run in this one: a simulator cannot hang.
  uint64_t time_limit = 10'000'000'000;
  std::span<const Check> checks = all_checks();
  bool runs_probes = true;  // false if no check opens a counter
  std::function<void(uint64_t done, uint64_t total)> progress;
};

// Throws if the plan names a CPU that is not allowed.
Result examine(pmu::counters::Machine& machine, const Plan& plan);
// The same, for a scenario of pmu/sim, or that with another CPU. Its rr is the plan's or, failing that, the scenario's.
Result examine_simulation(std::string_view scenario, Plan plan, const std::optional<host::CpuId>& cpu = std::nullopt);
// Judges a CPU that is not at hand. Nothing is measured, so no verdict passes.
Result examine_cpu_model(const host::CpuId& cpu, Plan plan);

}  // namespace tally::checks
