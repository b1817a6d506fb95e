// The only file that uses toml++, which is slow to compile.

#include "core/toml_value.h"

#define TOML_ENABLE_FORMATTERS 0
#include <toml++/toml.h>

#include <algorithm>

#include "core/error.h"
#include "core/suggest.h"
#include "core/text.h"

namespace tally {
namespace {

// toml++ recurses once for each part of a dotted key, and sets no limit on those.
constexpr long dot_limit = 4000;

TomlValue convert_toml(const toml::node& node, std::string_view key, const std::string& path) {
  TomlValue value{.key = std::string(key), .place = fmt::format("{}:{}", path, node.source().begin.line)};
  if (const auto* text = node.as_string()) {
    value.kind = TomlValue::string;
    value.text = text->get();
  } else if (const auto* number = node.as_integer()) {
    value.kind = TomlValue::integer;
    value.text = std::to_string(number->get());
  } else if (const auto* array = node.as_array()) {
    value.kind = TomlValue::array;
    for (const toml::node& item : *array) value.items.push_back(convert_toml(item, key, path));
  } else if (const auto* table = node.as_table()) {
    value.kind = TomlValue::table;
    std::vector<const toml::key*> keys;
    for (const auto& entry : *table) keys.push_back(&entry.first);
    std::ranges::sort(keys, [](const auto* a, const auto* b) { return a->source().begin < b->source().begin; });
    for (const toml::key* name : keys) value.items.push_back(convert_toml(*table->get(*name), name->str(), path));
  }
  return value;
}

}  // namespace

const std::string& TomlValue::as_string() const {
  if (kind != string) reject("must be a string", "put it in double quotes");
  return text;
}

std::vector<std::string> TomlValue::as_strings() const {
  if (kind != array) return {as_string()};
  std::vector<std::string> strings;
  strings.reserve(items.size());
  for (const TomlValue& item : items) strings.push_back(item.as_string());
  return strings;
}

const std::vector<TomlValue>& TomlValue::as_table() const {
  if (kind != table) reject("must be a table");
  return items;
}

void TomlValue::reject(std::string_view problem, std::string remedy) const {
  throw Error(fmt::format("{}: '{}' {}", place, key, problem), std::move(remedy));
}

void TomlValue::reject_key(std::span<const std::string> known_keys) const {
  reject("is not a known key", suggest(key, known_keys, "the keys are: " + join(known_keys, ", ")));
}

TomlValue parse_toml(std::string_view text, const std::string& path) {
  if (text.size() > toml_size_limit || std::ranges::count(text, '.') > dot_limit) {
    throw Error(
        fmt::format("{} is too large: the limits are {} KB and {} dots", path, toml_size_limit >> 10, dot_limit));
  }
  if (text.find('\0') != std::string_view::npos) throw Error(path + " is not UTF-8 text", "save it as UTF-8");
  try {
    return convert_toml(toml::parse(text), "", path);
  } catch (const toml::parse_error& error) {
    throw Error(fmt::format("{}:{}: {}", path, error.source().begin.line, error.description()),
                "mend that line; the file must be TOML, saved as UTF-8");
  }
}

}  // namespace tally
