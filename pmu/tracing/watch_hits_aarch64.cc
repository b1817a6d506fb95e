#include "pmu/tracing/watch_hits.h"

namespace tally::pmu {

// No instruction repeats, and the inactive elements of a vector do not trap.
HitMeaning meaning_of(const WatchHit& /*hit*/) { return HitMeaning::access; }

}  // namespace tally::pmu
