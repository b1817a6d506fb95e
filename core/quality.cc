#include "core/quality.h"

#include <array>

namespace tally {
namespace {

constexpr auto quality_names =
    std::to_array<std::string_view>({"exact", "sampled", "estimated", "unverified", "incomplete", "modelled"});

}  // namespace

std::string_view to_string(Quality quality) { return quality_names.at(static_cast<size_t>(quality)); }

std::optional<Quality> parse_quality(std::string_view name) {
  for (size_t i = 0; i < quality_names.size(); ++i) {
    if (quality_names[i] == name) return static_cast<Quality>(i);
  }
  return std::nullopt;
}

}  // namespace tally
