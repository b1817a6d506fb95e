#include "report/diff/line_matching.h"

#include <algorithm>

namespace tally::report::diff {
namespace {

// Of the alignment's table: a function with about 1,000 lines that ran. A larger one is paired by number.
constexpr size_t alignment_cell_limit = size_t{1} << 20;

struct CostedLine {
  uint32_t number;
  uint64_t cost;
  uint32_t text;  // 0 if unknown
};

std::vector<CostedLine> costed_lines(const LineCosts& costs, const LineTexts& texts) {
  std::vector<CostedLine> lines;
  for (const auto& [number, cost] : costs)
    lines.push_back({number, cost, texts.contains(number) ? texts.at(number) : 0});
  return lines;
}

// The more cost the paired lines have in common, the less change is left. The last two fields break ties.
struct AlignmentScore {
  uint32_t equal_texts = 0;
  uint64_t shared_cost = 0;
  uint32_t equal_costs = 0;
  uint32_t equal_numbers = 0;

  auto operator<=>(const AlignmentScore&) const = default;

  AlignmentScore with_pair(const CostedLine& before, const CostedLine& after) const {
    return {equal_texts + (before.text != 0 && before.text == after.text),
            shared_cost + std::min(before.cost, after.cost), equal_costs + (before.cost == after.cost),
            equal_numbers + (before.number == after.number)};
  }
};

struct Alignment {
  std::vector<LinePair> pairs;
  AlignmentScore score;
};

Alignment align_by_number(const std::vector<CostedLine>& before, const std::vector<CostedLine>& after) {
  std::map<uint32_t, std::pair<const CostedLine*, const CostedLine*>> lines;
  for (const CostedLine& line : before) lines[line.number].first = &line;
  for (const CostedLine& line : after) lines[line.number].second = &line;
  Alignment alignment;
  for (const auto& [number, sides] : lines) {
    LinePair& pair = alignment.pairs.emplace_back();
    if (sides.first != nullptr) pair.before = number;
    if (sides.second != nullptr) pair.after = number;
    if (pair.before && pair.after) alignment.score = alignment.score.with_pair(*sides.first, *sides.second);
  }
  return alignment;
}

bool may_pair(const CostedLine& before, const CostedLine& after) { return (before.number == 0) == (after.number == 0); }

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
    if (!only_after) pair.before = before[--i].number;
    if (!only_before) pair.after = after[--j].number;
  }
  std::ranges::reverse(alignment.pairs);
  return alignment;
}

}  // namespace

std::vector<LinePair> match_lines(const LineCosts& before, const LineCosts& after, const LineTexts& texts_before,
                                  const LineTexts& texts_after) {
  const std::vector<CostedLine> old_lines = costed_lines(before, texts_before);
  const std::vector<CostedLine> new_lines = costed_lines(after, texts_after);
  Alignment by_number = align_by_number(old_lines, new_lines);
  const bool same_lines = by_number.pairs.size() == before.size() && before.size() == after.size() &&
                          (texts_before.empty() || texts_after.empty() || texts_before == texts_after);
  if (same_lines || before.size() * after.size() > alignment_cell_limit) return std::move(by_number.pairs);
  Alignment by_cost = align_by_cost(old_lines, new_lines);
  const auto merit = [](const Alignment& one) { return std::pair(one.score.equal_texts, one.score.shared_cost); };
  return std::move(merit(by_cost) > merit(by_number) ? by_cost.pairs : by_number.pairs);
}

}  // namespace tally::report::diff
