#pragma once

#include <string>

#include "pmu/virtual_pmu.h"

namespace tally::replay {

// CPUID as a --cpu-profile has it; empty for "native". Throws if this CPU cannot stand in for the profile.
pmu::CpuidFunction cpuid_of_profile(const std::string& name);

}  // namespace tally::replay
