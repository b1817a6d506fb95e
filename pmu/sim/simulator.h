// A machine that exists only as a scenario. A software engine supplies the true events of each program (execution.h),
// and they pass through the scenario's model on their way to the counters.
#pragma once

#include "pmu/sim/scenarios.h"

namespace tally::pmu::sim {

std::unique_ptr<counters::Machine> make_simulated_machine(const Scenario& scenario);

}  // namespace tally::pmu::sim
