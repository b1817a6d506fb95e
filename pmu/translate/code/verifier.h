// Checks the invariants that counts rest on. A broken one would miscount silently, so the tests and the sanitizer build
// check every unit as it is dropped. Setting TALLY_VERIFY does the same in any build.
#pragma once

#include "pmu/translate/code/unit.h"

namespace tally::pmu::translate {

bool should_verify();

// What is wrong with the unit's graph, or nothing.
std::optional<std::string> find_graph_fault(const Unit& unit);

}  // namespace tally::pmu::translate
