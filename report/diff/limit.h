#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace tally::report::diff {

// How much a figure may grow: a count, or a percentage of its old value. The arithmetic is exact.
class Limit {
 public:
  // "1%", "0.5 %" or "0,5%", with up to nine decimals; or a count, as parse_count() reads it.
  static std::optional<Limit> parse(std::string_view text);
  // What to say when parse() fails.
  static constexpr const char* forms = "give a percentage such as 0.5%, or a whole count such as 1000";

  // Growth that equals the limit is within it. From 0, any growth exceeds a percentage.
  bool is_exceeded(uint64_t before, uint64_t after) const;
  std::string to_string() const;

 private:
  Limit(bool is_percent, uint64_t amount) : is_percent_(is_percent), amount_(amount) {}

  bool is_percent_;
  uint64_t amount_;  // a count, or billionths of a percent
};

}  // namespace tally::report::diff
