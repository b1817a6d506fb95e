#pragma once

#include "pmu/observer.h"
#include "pmu/probes/triggers.h"
#include "pmu/sampler/module_map.h"
#include "pmu/tracing/watch_hits.h"

namespace tally::pmu::probes {

// The cause of a watchpoint hit or a page fault.
struct Blame {
  Address instruction;
  std::optional<process::Registers> registers;  // to unwind from; none if the thread has moved on since
  bool certain = true;                          // if not, `instruction` is the one that ran next
};

Blame assign_blame(Thread& thread, const Triggers::Hit& hit, const ModuleMap& space);
// For a hit of a watchpoint that covers a part of `whole`. See WatchHit for `traps_again`.
HitMeaning explain_hit(Thread& thread, const Triggers::Hit& hit, AddressRange whole, bool traps_again,
                       const ModuleMap& space);

}  // namespace tally::pmu::probes
