#include "pmu/tracing/cache_geometry.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "core/error.h"
#include "core/text.h"

namespace tally::pmu {
namespace {

constexpr uint64_t most_cache_ways = 32;
constexpr uint64_t largest_cache = 1 << 30;
constexpr std::string_view geometry_example = "write it as in l1i=32K/8,l1d=32K/8,ll=8M/16,line=64, or a part of that";

std::optional<uint64_t> parse_cache_size(std::string_view text) {
  const unsigned shift = text.ends_with('k') ? 10 : (text.ends_with('m') ? 20 : 0);
  const std::optional<uint64_t> number = parse_unsigned(text.substr(0, text.size() - (shift != 0 ? 1 : 0)), 10);
  return number && *number <= largest_cache >> shift ? std::optional(*number << shift) : std::nullopt;
}

std::string format_cache_size(uint64_t size) {
  if (size % (1 << 20) == 0) return fmt::format("{}M", size >> 20);
  return size % (1 << 10) == 0 ? fmt::format("{}K", size >> 10) : std::to_string(size);
}

// False if the text is neither SIZE nor SIZE/WAYS.
bool parse_cache_level(std::string_view text, CacheGeometry::Level& level) {
  const std::vector<std::string_view> parts = split(text, '/');
  const std::optional<uint64_t> size = parse_cache_size(parts.front());
  const std::optional<uint64_t> ways = parts.size() == 1 ? level.ways : parse_unsigned(parts.back(), 10);
  if (parts.size() > 2 || !size || !ways) return false;
  level = {static_cast<uint32_t>(*size), static_cast<uint32_t>(std::min(*ways, most_cache_ways + 1))};
  return true;
}

bool parse_geometry_part(std::string_view part, CacheGeometry& geometry) {
  const std::vector<std::string_view> sides = split(part, '=');
  if (sides.size() != 2) return false;
  const std::string_view key = trim(sides[0]);
  const std::string_view value = trim(sides[1]);
  if (key == "l1i") return parse_cache_level(value, geometry.l1i);
  if (key == "l1d") return parse_cache_level(value, geometry.l1d);
  if (key == "ll") return parse_cache_level(value, geometry.ll);
  geometry.line = static_cast<uint32_t>(parse_cache_size(value).value_or(0));
  return key == "line";
}

void check_cache_level(const CacheGeometry& geometry, std::string_view name, const CacheGeometry::Level& level,
                       uint32_t room) {
  if (level.ways == 0 || level.ways > most_cache_ways) {
    throw Error(fmt::format("the model's {} cache cannot have that many ways", name),
                fmt::format("give it 1 to {}", most_cache_ways));
  }
  const uint64_t set_size = uint64_t{level.ways} * geometry.line;
  const uint64_t most_sets = room / geometry.set_stride(level);
  const uint64_t sets = std::clamp<uint64_t>(std::bit_floor(level.size / set_size), 1, most_sets);
  if (sets * set_size == level.size) return;
  throw Error(fmt::format("the model's {} cache cannot have {} bytes in {} ways of {}-byte lines: its number of sets "
                          "must be a power of two, up to {}",
                          name, group_digits(level.size), level.ways, geometry.line, group_digits(most_sets)),
              fmt::format("try {}={}/{}", name, format_cache_size(sets * set_size), level.ways));
}

}  // namespace

uint32_t CacheGeometry::set_stride(const Level& level) const {
  return std::max(line, std::bit_ceil(level.ways) * uint32_t{sizeof(uint64_t)});
}

CacheGeometry parse_cache_geometry(std::string_view text) {
  CacheGeometry geometry;
  if (text.empty()) return geometry;
  for (const std::string_view part : split(text, ',')) {
    if (parse_geometry_part(to_lower(part), geometry)) continue;
    throw Error(fmt::format("cannot read '{}' in the model's geometry", part), std::string(geometry_example));
  }
  if (geometry.line != 32 && geometry.line != 64 && geometry.line != 128) {
    throw Error("the model's lines cannot have that size", "use line=32, line=64 or line=128");
  }
  check_cache_level(geometry, "l1i", geometry.l1i, CacheGeometry::first_level_room);
  check_cache_level(geometry, "l1d", geometry.l1d, CacheGeometry::first_level_room);
  check_cache_level(geometry, "ll", geometry.ll, CacheGeometry::last_level_room);
  return geometry;
}

std::string to_string(const CacheGeometry& geometry) {
  const auto text_of = [](const CacheGeometry::Level& level) {
    return fmt::format("{}/{}", format_cache_size(level.size), level.ways);
  };
  return fmt::format("l1i={},l1d={},ll={},line={}", text_of(geometry.l1i), text_of(geometry.l1d), text_of(geometry.ll),
                     geometry.line);
}

}  // namespace tally::pmu
