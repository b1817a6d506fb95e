#include "pmu/engines.h"

namespace tally::pmu {

std::unique_ptr<Engine> make_ptrace_engine() { return nullptr; }

}  // namespace tally::pmu
