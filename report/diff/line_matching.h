// An edit moves the lines below it. Paired by number, each of those would show as a loss here and a gain there, and
// bury the real change. Traces hold no source text, so the lines of a function are paired by their costs instead.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

namespace tally::report::diff {

using LineCosts = std::map<uint32_t, uint64_t>;

struct LinePair {
  std::optional<uint32_t> before;
  std::optional<uint32_t> after;

  bool operator==(const LinePair&) const = default;
};

// Each line is in one pair, and the pairs keep the order of both sides. Lines are paired by number, unless the two
// sides have different sets of lines and another pairing leaves less change to explain. Line 0 is "unknown", and
// never moves.
std::vector<LinePair> match_lines(const LineCosts& before, const LineCosts& after);

}  // namespace tally::report::diff
