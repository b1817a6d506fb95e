// The perf engine for a machine that is described instead of real. It can make offers, but not measure.
#pragma once

#include "pmu/engines.h"
#include "pmu/perf/plan.h"

namespace tally::pmu::perf {

struct EngineHost {
  const host::Source& source;
  // The errno with which perf_event_open refuses a counter on a thread, or 0.
  std::function<int(const PlannedCounter& counter, int tid)> refusal;
};

std::unique_ptr<Engine> make_engine_for(EngineHost host, HardwareJudge judge);

}  // namespace tally::pmu::perf
