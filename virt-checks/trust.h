#pragma once

#include "pmu/engine.h"

namespace tally::checks {

// A pmu::HardwareJudge that runs pmucheck's probes, once for each boot.
pmu::Offer judge_hardware(const events::Event& event);

}  // namespace tally::checks
