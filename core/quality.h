#pragma once

#include <optional>
#include <string_view>

namespace tally {

// How far a figure can be trusted. Every figure that Tally prints or stores carries one. Traces store the numbers.
enum class Quality {
  exact,
  sampled,
  estimated,   // multiplexed and scaled, or disturbed by another engine
  unverified,  // a hardware counter that no probe has confirmed on this host
  incomplete,  // something was lost
  modelled,    // what a fixed model of a CPU makes of the program's exact behaviour
};

std::string_view to_string(Quality quality);
std::optional<Quality> parse_quality(std::string_view name);

// Whether something went wrong in the making of the figure, or may have.
constexpr bool is_doubtful(Quality quality) {
  return quality == Quality::estimated || quality == Quality::unverified || quality == Quality::incomplete;
}

// The quality of a figure that is made from two others. Samples of a modelled event are still `modelled`.
constexpr Quality worse(Quality a, Quality b) {
  if (is_doubtful(a) != is_doubtful(b)) return is_doubtful(a) ? a : b;
  return a > b ? a : b;
}

}  // namespace tally
