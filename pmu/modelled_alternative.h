#pragma once

#include "pmu/measure.h"

namespace tally::pmu {

// For a hardware event that no engine has: advice that names the modelled event nearest to it, if there is one that the
// job could have. Nothing is ever measured in another event's place.
std::string modelled_alternative(const Job& job, size_t index, const Toolkit& toolkit);

}  // namespace tally::pmu
