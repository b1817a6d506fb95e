// An edit moves the lines below it. Paired by number, each of those would show as a loss here and a gain there, and
// bury the real change. So the lines of a function are paired by their text where that is known, and otherwise by
// their costs.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

namespace tally::report::diff {

using LineCosts = std::map<uint32_t, uint64_t>;
using LineTexts = std::map<uint32_t, uint32_t>;  // hashes

struct LinePair {
  std::optional<uint32_t> before;
  std::optional<uint32_t> after;

  bool operator==(const LinePair&) const = default;
};

// Each line is in one pair, and the pairs keep the order of both sides. Lines are paired by number, unless the two
// sides have different lines and another pairing has more equal texts, or leaves less change to explain. Line 0 is
// "unknown", and never moves.
std::vector<LinePair> match_lines(const LineCosts& before, const LineCosts& after, const LineTexts& texts_before = {},
                                  const LineTexts& texts_after = {});

}  // namespace tally::report::diff
