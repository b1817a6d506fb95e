#include "report/diff/limit.h"

#include <fmt/core.h>

#include "core/text.h"

namespace tally::report::diff {
namespace {

constexpr size_t percent_decimals = 9;
constexpr uint64_t one_percent = 1'000'000'000;

std::optional<uint64_t> parse_percent(std::string_view number) {
  const size_t point = number.find_first_of(".,");
  const std::string_view whole = number.substr(0, point);
  std::string decimals(point == std::string_view::npos ? "" : number.substr(point + 1));
  if ((whole.empty() && decimals.empty()) || decimals.size() > percent_decimals) return std::nullopt;
  // "1,000%" is one percent to some readers and a thousand to others.
  if (decimals.size() == 3 && number[point] == ',' && whole != "0") return std::nullopt;
  decimals.resize(percent_decimals, '0');
  const std::string digits = std::string(whole) + decimals;
  return digits.find_first_not_of("0123456789") == std::string::npos ? parse_unsigned(digits, 10) : std::nullopt;
}

// Editors and word processors put a no-break space, wide or narrow, before a percent sign.
std::string_view without_last_space(std::string_view text) {
  for (const std::string_view space : {"\u00a0", "\u202f"}) {
    if (text.ends_with(space)) text.remove_suffix(space.size());
  }
  return trim(text);
}

}  // namespace

std::optional<Limit> Limit::parse(std::string_view text) {
  text = trim(text);
  if (text.starts_with('+')) text.remove_prefix(1);
  const bool is_percent = text.ends_with('%');
  const auto amount =
      is_percent ? parse_percent(without_last_space(text.substr(0, text.size() - 1))) : parse_count(text);
  if (!amount) return std::nullopt;
  return Limit(is_percent, *amount);
}

bool Limit::is_exceeded(uint64_t before, uint64_t after) const {
  if (after <= before) return false;
  using Wide = unsigned __int128;
  const uint64_t growth = after - before;
  return is_percent_ ? Wide{growth} * 100 * one_percent > Wide{before} * amount_ : growth > amount_;
}

std::string Limit::to_string() const {
  if (!is_percent_) return group_digits(amount_);
  std::string text = fmt::format("{}.{:09}", amount_ / one_percent, amount_ % one_percent);
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text + '%';
}

}  // namespace tally::report::diff
