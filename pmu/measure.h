// Choosing engines for a job, and running it.
#pragma once

#include <span>

#include "pmu/engine.h"

namespace tally::pmu {

// The engines on hand, fastest first, and the driver that traces a program natively for their observers.
struct Toolkit {
  std::vector<std::unique_ptr<Engine>> engines;
  std::unique_ptr<Driver> tracing_driver;
};

// The engine for each event of the job. With "auto" that is the fastest exact one or, failing that, the best.
// Throws if there is an event that no engine can supply: nothing ever stands in for it.
std::vector<const Engine*> choose_engines(const Job& job, const Toolkit& toolkit);

Measurement measure(const Job& job, const Toolkit& toolkit);

}  // namespace tally::pmu
