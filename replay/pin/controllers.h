#pragma once

#include "replay/guest/startup.h"
#include "replay/pin/inputs.h"
#include "replay/pinning.h"

namespace tally::replay {

using pmu::translate::Controller;
using pmu::translate::SupervisorOptions;

// Pins everything, and has threads take turns.
std::unique_ptr<Controller> make_deterministic_controller(const Pins& pins, std::vector<std::string>* unpinned_inputs);

}  // namespace tally::replay
