// `tally run`: a command on a PMU that the translate engine supplies. virtual/ has the parts.
#pragma once

#include <array>
#include <functional>

#include "core/process/launch.h"
#include "pmu/measurement.h"
#include "pmu/sim/scenarios.h"

namespace tally::pmu {

// A file that only a program under `tally run` finds. It names the simulation, if there is one.
inline constexpr const char* virtual_pmu_marker = "/sys/devices/tally_pmu";

// The words eax, ebx, ecx and edx for a leaf and subleaf of CPUID.
using CpuidWords = std::array<uint32_t, 4>;
using CpuidFunction = std::function<CpuidWords(uint32_t leaf, uint32_t subleaf)>;

struct VirtualPmuSettings {
  CpuidFunction cpu_profile;                // the processor that the program is told of; by default this one
  const sim::Scenario* scenario = nullptr;  // the faults that the PMU is to have
  std::optional<std::string>
      model;  // if set, the models answer for cycles and misses, with these caches as for --model
  bool use_cache = true;
};

// Why the virtual PMU cannot stand in for a simulated machine; empty if it can.
std::string why_not_carried(const sim::Scenario& scenario);

// "rr" or "PAPI" if the command can be seen to run one, and otherwise empty. These find their events by the CPU's
// model, and fail on any that is newer than they are.
std::string client_that_goes_by_cpu(const process::Command& command);

// The result has the exit status, notes and statistics, and no counts.
Measurement run_on_virtual_pmu(const process::Command& command, const VirtualPmuSettings& settings);

}  // namespace tally::pmu
