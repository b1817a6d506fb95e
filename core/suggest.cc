#include "core/suggest.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <vector>

#include "core/text.h"

namespace tally {
namespace {

// Insertions, deletions, replacements and swaps of neighbours cost one each.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> before(b.size() + 1);
  std::vector<size_t> previous(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    before.swap(previous);
    previous.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({previous[j] + 1, row[j - 1] + 1, previous[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      const bool swapped = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
      if (swapped) row[j] = std::min(row[j], before[j - 2] + 1);
    }
  }
  return row.back();
}

}  // namespace

std::string suggest(std::string_view typed, std::span<const std::string> candidates, std::string otherwise) {
  constexpr size_t most_suggestions = 3;
  const std::string wanted = to_lower(typed);
  const size_t tolerance = std::clamp<size_t>((wanted.size() + 1) / 3, 1, 3);
  std::set<std::pair<size_t, std::string_view>> near;
  for (const std::string& candidate : candidates) {
    const std::string name = to_lower(candidate);
    const size_t length_gap = std::max(name.size(), wanted.size()) - std::min(name.size(), wanted.size());
    const size_t distance = length_gap <= tolerance ? edit_distance(wanted, name) : length_gap;
    const bool contains = wanted.size() >= 3 && name.find(wanted) != std::string::npos;
    if (distance <= tolerance || contains) near.emplace(distance, candidate);
  }
  if (near.empty()) return otherwise;

  std::vector<std::string> best;
  for (auto it = near.begin(); it != near.end() && best.size() < most_suggestions; ++it) {
    best.push_back("'" + std::string(it->second) + "'");
  }
  return "did you mean " + join(best, " or ") + "?";
}

}  // namespace tally
