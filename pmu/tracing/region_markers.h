// The no-op instructions with which api/tally/region.h marks a region. Programs that were built against any release
// contain them, so their encodings never change.
#pragma once

#include <cstring>
#include <optional>

#include "core/types.h"

namespace tally::pmu {

// `begin` has the region's name in rax or x0, and follows one instruction that puts it there.
enum class RegionMarker { begin, end };

inline constexpr size_t x86_region_marker_size = 7;

// nopl 0x7a11be60(%rax) and nopl 0x7a11e4d0(%rax)
inline std::optional<RegionMarker> x86_region_marker(Bytes code) {
  if (code.size() < x86_region_marker_size || code[0] != 0x0f || code[1] != 0x1f || code[2] != 0x80)
    return std::nullopt;
  if (std::memcmp(&code[3], "\x60\xbe\x11\x7a", 4) == 0) return RegionMarker::begin;
  if (std::memcmp(&code[3], "\xd0\xe4\x11\x7a", 4) == 0) return RegionMarker::end;
  return std::nullopt;
}

// eor xzr, x0, x0, ror #41 and eor xzr, x0, x0, ror #42
inline std::optional<RegionMarker> aarch64_region_marker(uint32_t word) {
  if (word == 0xcac0a41f) return RegionMarker::begin;
  if (word == 0xcac0a81f) return RegionMarker::end;
  return std::nullopt;
}

}  // namespace tally::pmu
