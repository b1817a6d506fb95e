// The no-op instructions with which api/tally/region.h marks a region. Programs that were built against any release
// contain them, so their encodings never change.
#pragma once

#include <cstring>
#include <optional>

#include "core/types.h"

namespace tally::pmu {

// `begin` has the region's name in rax or x0, and follows one instruction that puts it there.
// `request` ends the sequence of a Valgrind client request, if client_request.h finds the rest of that before it.
enum class RegionMarker { begin, end, request };

inline constexpr size_t x86_region_marker_size = 7;
// rol $3, $13, $61 and $51, %rdi; and then xchg %rbx, %rbx
inline constexpr std::string_view x86_request_preamble =
    "\x48\xc1\xc7\x03\x48\xc1\xc7\x0d\x48\xc1\xc7\x3d\x48\xc1\xc7\x33";
inline constexpr std::string_view x86_request_marker = "\x48\x87\xdb";
// The upper half of the code of each request that is meant for Callgrind.
inline constexpr uint16_t callgrind_tool = 'C' << 8 | 'T';

// nopl 0x7a11be60(%rax) and nopl 0x7a11e4d0(%rax)
inline std::optional<RegionMarker> x86_region_marker(Bytes code) {
  if (as_text(code).starts_with(x86_request_marker)) return RegionMarker::request;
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
  if (word == 0xaa0a014a) return RegionMarker::request;  // orr x10, x10, x10
  return std::nullopt;
}

}  // namespace tally::pmu
