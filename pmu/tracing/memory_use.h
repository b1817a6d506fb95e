// Whether an instruction counts as one of the events `loads` and `stores`. That depends on its encoding alone, so a rep
// instruction with no rounds to run counts too, and so does a move whose mask is empty.
#pragma once

#include "core/types.h"

namespace tally::pmu {

struct MemoryUse {
  bool loads = false;
  bool stores = false;

  bool any() const { return loads || stores; }
  bool operator==(const MemoryUse&) const = default;
};

// `code` starts with an instruction of this architecture. Prefetches and cache flushes use no memory, and what the
// kernel does for a system call is not the instruction's doing.
MemoryUse memory_use(Bytes code);

}  // namespace tally::pmu
