#pragma once

#include <optional>
#include <string_view>

namespace tally {

// How far a figure can be trusted, best first. Every figure that Tally prints or stores carries one.
enum class Quality {
  exact,
  sampled,
  estimated,   // multiplexed and scaled, or disturbed by another engine
  unverified,  // a hardware counter that no probe has confirmed on this host
  incomplete,  // something was lost
};

std::string_view to_string(Quality quality);
std::optional<Quality> parse_quality(std::string_view name);

// The quality of a figure that is made from two others.
constexpr Quality worse(Quality a, Quality b) { return a > b ? a : b; }

}  // namespace tally
