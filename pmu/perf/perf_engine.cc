#include "pmu/engines.h"

namespace tally::pmu {

std::unique_ptr<Engine> make_perf_engine(HardwareJudge /*judge*/) { return nullptr; }

}  // namespace tally::pmu
