// Regions that no longer cover the work that they did in the baseline. Their counts fall or stay level however slow
// that work has become, so they must not pass. The usual cause is that the compiler has begun to inline the function.
#pragma once

#include "report/diff/diff.h"

namespace tally::report::gate {

// A reason for each. `before` has every event of `after`.
std::vector<std::string> lost_regions(const diff::Snapshot& before, const diff::Snapshot& after,
                                      const diff::Rules& rules);

}  // namespace tally::report::gate
