// Fixed addresses in a replayed process.
#pragma once

#include "core/types.h"
#include "pmu/translate/x86_64/runtime.h"

namespace tally::replay {

// Where the translate engine keeps its runtime. All that the kernel maps at exec lies above it.
using pmu::translate::runtime_range;
// Room in that for the arguments of a system call.
inline constexpr Address runtime_scratch{TALLY_RUNTIME_SCRATCH};
inline constexpr Address end_of_user_space{0x7fff'ffff'f000};

}  // namespace tally::replay
