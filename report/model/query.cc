#include "report/model/query.h"

#include <algorithm>
#include <array>

#include "core/error.h"
#include "core/suggest.h"
#include "core/text.h"

namespace tally::report {
namespace {

constexpr std::array<std::string_view, 14> names_of_keys = {
    "function", "module", "file", "line",  "address", "process",      "thread",
    "cpu",      "socket", "node", "state", "data",    "data-address", "data-source"};

constexpr std::array<std::string_view, 10> names_of_filters = {"focus",
                                                               "hide",
                                                               "merge",
                                                               "focus-module",
                                                               "hide-module",
                                                               "merge-module",
                                                               "collapse-recursion",
                                                               "hide-kernel",
                                                               "hide-no-debug-info",
                                                               "flatten-system-libraries"};

Key parse_key(std::string_view name) {
  const auto* found = std::ranges::find(names_of_keys, to_lower(name));
  if (found != names_of_keys.end()) return static_cast<Key>(found - names_of_keys.begin());
  throw Error(fmt::format("cannot group by '{}'", name),
              suggest(name, key_names(), "choose from " + join(key_names(), ", ")));
}

}  // namespace

std::string_view to_string(Key key) { return names_of_keys.at(static_cast<size_t>(key)); }
std::vector<std::string> key_names() { return {names_of_keys.begin(), names_of_keys.end()}; }

bool Grouping::has(Key key) const { return code == key || std::ranges::count(groups, key) != 0; }

Grouping parse_grouping(std::string_view keys) {
  Grouping grouping;
  if (keys.empty()) return grouping;
  for (const std::string_view name : split(keys, ',')) {
    const Key key = parse_key(trim(name));
    if (grouping.has(key)) continue;
    if (!is_code(key)) {
      grouping.groups.push_back(key);
    } else if (!grouping.code) {
      grouping.code = key;
    } else {
      throw Error(fmt::format("cannot group by both {} and {}", to_string(*grouping.code), to_string(key)),
                  "choose one of function, module, file, line and address");
    }
  }
  return grouping;
}

std::string_view to_string(Filter::Kind kind) { return names_of_filters.at(static_cast<size_t>(kind)); }

std::optional<Filter::Kind> parse_filter_kind(std::string_view name) {
  const auto* found = std::ranges::find(names_of_filters, name);
  if (found == names_of_filters.end()) return std::nullopt;
  return static_cast<Filter::Kind>(found - names_of_filters.begin());
}

bool matches_pattern(std::string_view pattern, std::string_view text) {
  // After a mismatch, only the last star needs to take more of the text.
  size_t at = 0;
  size_t after_star = std::string_view::npos;
  size_t star_end = 0;
  for (size_t i = 0; i < text.size();) {
    if (at < pattern.size() && pattern[at] == '*') {
      after_star = ++at;
      star_end = i;
    } else if (at < pattern.size() && (pattern[at] == '?' || pattern[at] == text[i])) {
      ++at;
      ++i;
    } else if (after_star != std::string_view::npos) {
      at = after_star;
      i = ++star_end;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', at) == std::string_view::npos;
}

}  // namespace tally::report
