// Choosing engines for a job, and running it.
#pragma once

#include <span>

#include "pmu/engine.h"

namespace tally::pmu {

// The engines on hand, fastest first, and the driver that traces a program natively for their observers.
struct Toolkit {
  std::vector<std::unique_ptr<Engine>> engines;
  std::unique_ptr<Driver> tracing_driver;
  // If set, it is called just before a software engine runs the program.
  std::function<void(const Job& job, const Engine& engine)> before_software_run;
};

// The engine for each event of the job. With "auto" that is the fastest exact one or, failing that, the best; but a
// program that marks regions gets an engine that reads them.
// Throws if there is an event that no engine can supply: nothing ever stands in for it.
std::vector<const Engine*> choose_engines(const Job& job, const Toolkit& toolkit);

Measurement measure(const Job& job, const Toolkit& toolkit);

}  // namespace tally::pmu
