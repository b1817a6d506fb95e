#pragma once

#include "core/process/maps.h"
#include "replay/guest/thread_events.h"

namespace tally::replay {

// The mappings of a thread's address space, without those of Tally and the vDSO.
std::vector<process::MapEntry> program_mappings(GuestThread& thread);
// With the substitute vDSO, as a debugger should see them.
std::vector<process::MapEntry> visible_mappings(GuestThread& thread);
int protection_of(const process::MapEntry& entry);

}  // namespace tally::replay
