#pragma once

#include "pmu/values/site.h"

namespace tally::pmu::values {

// Fills in the fields and the extensions, as far as the call is known. Without `names_descriptors`, those are plain
// numbers.
void describe_syscall(std::string_view name, bool names_descriptors, Site& site);

}  // namespace tally::pmu::values
