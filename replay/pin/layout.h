// The one address layout of a deterministic run. It is close to the kernel's own with randomisation off, which is what
// sanitizers and debuggers expect. Users' baselines depend on each of these figures.
#pragma once

#include <algorithm>

#include "core/types.h"

namespace tally::replay::layout {

inline constexpr uint64_t mebibyte = uint64_t{1} << 20;
inline constexpr uint64_t gibibyte = uint64_t{1} << 30;

// For a position-independent program, unless its segments ask for more alignment. The heap follows the program.
inline constexpr Address program_start{0x5555'5555'4000};
inline constexpr Address stack_end{0x7fff'ffff'f000};
inline constexpr uint64_t usual_stack_limit = 8 * mebibyte;

// Mappings go downwards from here, starting with the dynamic loader. The kernel's vDSO lies just above.
constexpr Address mappings_end(uint64_t stack_limit) {
  constexpr uint64_t usual_room = 100 * mebibyte;
  const uint64_t more = stack_limit <= usual_room ? 0 : align_up(std::min(stack_limit, 256 * gibibyte), gibibyte);
  return Address{0x7fff'f7ff'f000} - more;
}

// Code caches lie between 1 and 2 GiB below their code. Mappings leave that room to them, so that the program's
// addresses do not follow the sizes of the caches.
constexpr AddressRange room_for_caches(Address mappings_end) {
  return {mappings_end - 3 * gibibyte, mappings_end - gibibyte};
}

}  // namespace tally::replay::layout
