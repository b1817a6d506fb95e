// Releases of rr, in order.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>

namespace tally::events {

struct RrRelease {
  uint64_t major = 0;
  uint64_t minor = 0;

  auto operator<=>(const RrRelease&) const = default;
};

inline constexpr RrRelease rr_newest{5, 9};
// rr's development branch of August 2026. Later releases are taken to behave like it.
inline constexpr RrRelease rr_master{5, 10};
// Those whose start-up Tally models, oldest first.
inline constexpr std::array<RrRelease, 7> rr_releases{{{5, 4}, {5, 5}, {5, 6}, {5, 7}, {5, 8}, rr_newest, rr_master}};

// "5.9", "5.9.0" or "master".
std::optional<RrRelease> parse_rr_release(std::string_view text);
// "5.9" or "master".
std::string to_string(RrRelease release);

}  // namespace tally::events
