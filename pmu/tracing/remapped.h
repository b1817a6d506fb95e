// Following a memory map at a cost that does not grow with its size: which part a system call has changed, and what is
// there now.
#pragma once

#include "core/process/maps.h"
#include "core/process/registers.h"

namespace tally::pmu {

// The ranges outside which a call has changed no mapping, given the registers at its entry and its result, be that a
// failure. Nothing if any mapping may have changed. The call is one of those in code_changes.h.
std::optional<std::vector<AddressRange>> remapped_by(const process::Registers& call, uint64_t result);

// The whole mappings that overlap a range, in address order. Nothing if the thread has gone.
std::optional<std::vector<process::MapEntry>> read_maps_in(Tid tid, const AddressRange& range);

}  // namespace tally::pmu
