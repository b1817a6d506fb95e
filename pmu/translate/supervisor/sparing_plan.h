// A program that walks /proc/self/maps, or clears whole ranges of addresses, comes upon Tally's memory too. Natively
// nothing would be mapped there. So its call is made on the rest of the range only, and has the result for a hole.
#pragma once

#include "pmu/tracing/interceptor.h"
#include "pmu/translate/supervisor/address_space.h"

namespace tally::pmu::translate {

struct SparingPlan {
  std::vector<Syscall> parts;
  int64_t result = 0;  // unless a part fails in another way
};

// For munmap, mprotect and madvise. Nothing for other calls, and for one that does not touch Tally's memory.
std::optional<SparingPlan> plan_around(const AddressSpace& space, const Syscall& call);

}  // namespace tally::pmu::translate
