#include "core/error.h"
#include "pmu/perf/meters.h"

namespace tally::pmu::perf {

std::unique_ptr<Meter> make_sampling_meter(Order /*order*/) { throw Error("the perf engine cannot sample yet"); }

}  // namespace tally::pmu::perf
