// A parsed TOML file, whose accessors throw errors that name the file, the line and the key.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace tally {

inline constexpr size_t toml_size_limit = size_t{256} << 10;

struct TomlValue {
  enum Kind { string, integer, array, table, other };

  Kind kind = other;
  std::string key;
  std::string place;             // "FILE:LINE"
  std::string text;              // of a string or an integer
  std::vector<TomlValue> items;  // of an array or a table, in the order of the file

  const std::string& as_string() const;
  // An array of strings, or one string.
  std::vector<std::string> as_strings() const;
  const std::vector<TomlValue>& as_table() const;

  [[noreturn]] void reject(std::string_view problem, std::string remedy = {}) const;
  [[noreturn]] void reject_key(std::span<const std::string> known_keys) const;
};

// `path` names the text in errors.
TomlValue parse_toml(std::string_view text, const std::string& path);

}  // namespace tally
