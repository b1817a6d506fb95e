#include "events/rr_release.h"

#include <fmt/core.h>

#include "core/text.h"

namespace tally::events {

std::optional<RrRelease> parse_rr_release(std::string_view text) {
  if (text == "master") return rr_master;
  std::vector<uint64_t> numbers;
  for (const std::string_view part : split(text, '.')) {
    const std::optional<uint64_t> number = parse_unsigned(part, 10);
    if (!number) return std::nullopt;
    numbers.push_back(*number);
  }
  numbers.resize(2);
  return RrRelease{numbers[0], numbers[1]};
}

std::string to_string(RrRelease release) {
  return release == rr_master ? "master" : fmt::format("{}.{}", release.major, release.minor);
}

}  // namespace tally::events
