#include "report/diff/line_matching.h"

#include <algorithm>

namespace tally::report::diff {
namespace {

// Of the alignment's table: a function with about 1,000 lines that ran. A larger one is paired by number.
constexpr size_t alignment_cell_limit = size_t{1} << 20;

using CostedLine = std::pair<uint32_t, uint64_t>;

// The more cost the paired lines have in common, the less change is left. The other two fields break ties.
struct AlignmentScore {
  uint64_t shared_cost = 0;
  uint32_t equal_costs = 0;
  uint32_t equal_numbers = 0;

  auto operator<=>(const AlignmentScore&) const = default;

  AlignmentScore with_pair(CostedLine before, CostedLine after) const {
    return {shared_cost + std::min(before.second, after.second), equal_costs + (before.second == after.second),
            equal_numbers + (before.first == after.first)};
  }
};

struct Alignment {
  std::vector<LinePair> pairs;
  AlignmentScore score;
};

Alignment align_by_number(const LineCosts& before, const LineCosts& after) {
  Alignment alignment;
  std::map<uint32_t, LinePair> pairs;
  for (const auto& [line, cost] : before) pairs[line].before = line;
  for (const auto& [line, cost] : after) pairs[line].after = line;
  for (const auto& [line, pair] : pairs) {
    alignment.pairs.push_back(pair);
    if (pair.before && pair.after) alignment.score = alignment.score.with_pair(*before.find(line), *after.find(line));
  }
  return alignment;
}

bool may_pair(CostedLine before, CostedLine after) { return (before.first == 0) == (after.first == 0); }

// The heaviest common subsequence. best(i, j) is the score for the first i lines before and the first j after.
Alignment align_by_cost(const std::vector<CostedLine>& before, const std::vector<CostedLine>& after) {
  std::vector<AlignmentScore> table((before.size() + 1) * (after.size() + 1));
  const auto best = [&](size_t i, size_t j) -> AlignmentScore& { return table[i * (after.size() + 1) + j]; };
  for (size_t i = 1; i <= before.size(); ++i) {
    for (size_t j = 1; j <= after.size(); ++j) {
      best(i, j) = std::max(best(i - 1, j), best(i, j - 1));
      if (!may_pair(before[i - 1], after[j - 1])) continue;
      best(i, j) = std::max(best(i, j), best(i - 1, j - 1).with_pair(before[i - 1], after[j - 1]));
    }
  }

  Alignment alignment = {.score = table.back()};
  for (size_t i = before.size(), j = after.size(); i > 0 || j > 0;) {
    const bool only_before = i > 0 && best(i, j) == best(i - 1, j);
    const bool only_after = !only_before && best(i, j) == best(i, j - 1);
    LinePair& pair = alignment.pairs.emplace_back();
    if (!only_after) pair.before = before[--i].first;
    if (!only_before) pair.after = after[--j].first;
  }
  std::ranges::reverse(alignment.pairs);
  return alignment;
}

}  // namespace

std::vector<LinePair> match_lines(const LineCosts& before, const LineCosts& after) {
  Alignment by_number = align_by_number(before, after);
  const bool same_lines = by_number.pairs.size() == before.size() && before.size() == after.size();
  if (same_lines || before.size() * after.size() > alignment_cell_limit) return std::move(by_number.pairs);
  Alignment by_cost = align_by_cost({before.begin(), before.end()}, {after.begin(), after.end()});
  return std::move(by_cost.score.shared_cost > by_number.score.shared_cost ? by_cost.pairs : by_number.pairs);
}

}  // namespace tally::report::diff
