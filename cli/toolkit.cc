#include "cli/toolkit.h"

#include "pmu/engines.h"
#include "virt-checks/trust.h"

namespace tally::cli {

pmu::Toolkit default_toolkit() {
  pmu::Toolkit toolkit;
  toolkit.engines.push_back(pmu::make_perf_engine(checks::judge_hardware));
  toolkit.engines.push_back(pmu::make_ptrace_engine());
  toolkit.engines.push_back(pmu::make_step_engine());
  std::erase(toolkit.engines, nullptr);
  toolkit.tracing_driver = pmu::make_ptrace_driver();
  return toolkit;
}

void EngineOptions::declare(Options& options) {
  options.choice("--engine", "ENGINE", engine_, {"auto", "perf", "translate", "step"}, "What does the counting");
}

std::vector<std::string> EngineOptions::check(pmu::Job job) const {
  job.engine = engine_;
  const pmu::Toolkit toolkit = default_toolkit();
  std::vector<std::string> names;
  for (const pmu::Engine* engine : pmu::choose_engines(job, toolkit)) names.emplace_back(engine->name());
  return names;
}

pmu::Measurement EngineOptions::measure(pmu::Job job) const {
  job.engine = engine_;
  return pmu::measure(job, default_toolkit());
}

}  // namespace tally::cli
