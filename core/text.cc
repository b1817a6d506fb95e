#include "core/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>

namespace tally {
namespace {

constexpr std::string_view white_space = " \t\r\n\f\v";
constexpr uint64_t cpu_number_limit = 65536;

template <typename Number>
std::optional<Number> parse_whole(std::string_view text, int base) {
  Number value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value, base);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

std::string shift_letters(std::string_view text, char from, char to) {
  std::string result(text);
  for (char& c : result) {
    if (c >= from && c < from + 26) c = static_cast<char>(c - from + to);
  }
  return result;
}

// Separators must stand between groups of three, so that "1,5" is not taken for 15.
std::optional<std::string> without_digit_separators(std::string_view text) {
  const size_t first = text.find_first_of(",_");
  if (first == std::string_view::npos) return std::string(text);
  if (first == 0 || first > 3) return std::nullopt;
  std::string digits(text.substr(0, first));
  for (const std::string_view group : split(text.substr(first + 1), text[first])) {
    if (group.size() != 3) return std::nullopt;
    digits += group;
  }
  return digits;
}

}  // namespace

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> fields;
  for (;;) {
    const size_t end = text.find(separator);
    fields.push_back(text.substr(0, end));
    if (end == std::string_view::npos) return fields;
    text.remove_prefix(end + 1);
  }
}

std::vector<std::string_view> split_words(std::string_view text) {
  std::vector<std::string_view> words;
  for (text = trim(text); !text.empty(); text = trim(text.substr(words.back().size()))) {
    words.push_back(text.substr(0, text.find_first_of(white_space)));
  }
  return words;
}

std::string join(std::span<const std::string> parts, std::string_view separator) {
  std::string result;
  for (size_t i = 0; i < parts.size(); ++i) result.append(i == 0 ? "" : separator).append(parts[i]);
  return result;
}

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(white_space), text.size()));
  return text.substr(0, text.find_last_not_of(white_space) + 1);
}

std::string to_lower(std::string_view text) { return shift_letters(text, 'A', 'a'); }
std::string to_upper(std::string_view text) { return shift_letters(text, 'a', 'A'); }

std::optional<uint64_t> parse_unsigned(std::string_view text, int base) {
  const bool prefixed = text.starts_with("0x") || text.starts_with("0X");
  if (prefixed && (base == 0 || base == 16)) return parse_whole<uint64_t>(text.substr(2), 16);
  return parse_whole<uint64_t>(text, base == 0 ? 10 : base);
}

std::optional<int64_t> parse_signed(std::string_view text) { return parse_whole<int64_t>(text, 10); }

std::optional<uint64_t> parse_count(std::string_view text) {
  text = trim(text);
  uint64_t scale = 1;
  if (text.ends_with('k') || text.ends_with('K')) scale = 1'000;
  if (text.ends_with('M')) scale = 1'000'000;
  if (text.ends_with('G')) scale = 1'000'000'000;
  if (scale != 1) text.remove_suffix(1);
  const auto digits = without_digit_separators(text);
  auto value = digits ? parse_unsigned(*digits) : std::nullopt;
  if (!value || __builtin_mul_overflow(*value, scale, &*value)) return std::nullopt;
  return value;
}

std::optional<uint64_t> parse_duration(std::string_view text) {
  constexpr uint64_t second = 1'000'000'000;
  constexpr std::array<std::pair<std::string_view, uint64_t>, 8> units = {{{"", second},
                                                                           {"ns", 1},
                                                                           {"us", 1'000},
                                                                           {"ms", 1'000'000},
                                                                           {"s", second},
                                                                           {"m", 60 * second},
                                                                           {"min", 60 * second},
                                                                           {"h", 3600 * second}}};
  text = trim(text);
  const std::string_view number = text.substr(0, text.find_first_not_of("0123456789."));
  const auto* unit = std::ranges::find(units, trim(text.substr(number.size())), [](auto& u) { return u.first; });
  double value = 0;
  const char* end = number.data() + number.size();
  const auto [stop, error] = std::from_chars(number.data(), end, value);
  if (unit == units.end() || error != std::errc() || stop != end) return std::nullopt;
  const double nanoseconds = value * static_cast<double>(unit->second) + 0.5;
  if (nanoseconds >= 0x1p63) return std::nullopt;
  return static_cast<uint64_t>(nanoseconds);
}

std::optional<std::vector<int>> parse_cpu_list(std::string_view text) {
  std::vector<int> cpus;
  if (trim(text).empty()) return cpus;
  std::vector<std::pair<int, int>> runs;
  for (const std::string_view item : split(text, ',')) {
    const auto ends = split(item, '-');
    const auto first = parse_unsigned(trim(ends.front()), 10);
    const auto last = parse_unsigned(trim(ends.back()), 10);
    if (ends.size() > 2 || !first || !last || *first > *last || *last >= cpu_number_limit) return std::nullopt;
    runs.emplace_back(static_cast<int>(*first), static_cast<int>(*last));
  }
  // Each CPU is added once, or a short list that repeats a long run could take gigabytes.
  std::ranges::sort(runs);
  for (const auto& [first, last] : runs) {
    for (int cpu = cpus.empty() ? first : std::max(first, cpus.back() + 1); cpu <= last; ++cpu) cpus.push_back(cpu);
  }
  return cpus;
}

std::string format_cpu_list(std::span<const int> sorted_cpus) {
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < sorted_cpus.size(); first = ++last) {
    while (last + 1 < sorted_cpus.size() && sorted_cpus[last + 1] == sorted_cpus[last] + 1) ++last;
    runs.push_back(first == last ? std::to_string(sorted_cpus[first])
                                 : fmt::format("{}-{}", sorted_cpus[first], sorted_cpus[last]));
  }
  return join(runs, ",");
}

std::string group_digits(uint64_t value) {
  std::string digits = std::to_string(value);
  for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

std::optional<std::string_view> find_field(std::string_view text, std::string_view name) {
  for (const std::string_view line : split(text, '\n')) {
    const size_t colon = line.find(':');
    if (colon != std::string_view::npos && trim(line.substr(0, colon)) == name) return trim(line.substr(colon + 1));
  }
  return std::nullopt;
}

}  // namespace tally
