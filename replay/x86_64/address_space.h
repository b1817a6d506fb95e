// Fixed addresses in a replayed process.
#pragma once

#include "core/types.h"
#include "pmu/translate/x86_64/layout.h"

namespace tally::replay {

// Where the translate engine keeps its runtime. All that the kernel maps at exec lies above it.
inline constexpr Address runtime_start{TALLY_RUNTIME};
inline constexpr Address end_of_user_space{0x7fff'ffff'f000};

}  // namespace tally::replay
