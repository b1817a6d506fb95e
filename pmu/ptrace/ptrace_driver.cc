#include "pmu/engines.h"

namespace tally::pmu {

std::unique_ptr<Driver> make_ptrace_driver() { return nullptr; }

}  // namespace tally::pmu
