#include "pmu/tracing/cache_geometry.h"

#include <doctest/doctest.h>
#include <fmt/core.h>

#include <bit>
#include <random>

#include "core/error.h"

namespace tally::pmu {
namespace {

TEST_CASE("a geometry has defaults for what is left out") {
  CHECK(to_string(parse_cache_geometry("")) == "l1i=32K/8,l1d=32K/8,ll=8M/16,line=64");
  CHECK(to_string(parse_cache_geometry("LL=2m, l1d=49152/12")) == "l1i=32K/8,l1d=48K/12,ll=2M/16,line=64");
}

TEST_CASE("any text is refused, or is a geometry that fits its room and reads back") {
  std::mt19937 random(1);
  const auto one_of = [&](std::initializer_list<const char*> words) { return words.begin()[random() % words.size()]; };
  size_t accepted = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    const std::string text =
        fmt::format("{}={}{}{},line={}", one_of({"l1i", "l1d", "ll", "", "="}),
                    uint64_t{1 + random() % 3} << random() % 14, one_of({"", "K", "M", "G", "0000000000000000000"}),
                    one_of({"", "/1", "/3", "/32", "/33", "/0", "/"}), one_of({"32", "64", "128", "0"}));
    CacheGeometry geometry;
    try {
      geometry = parse_cache_geometry(text);
    } catch (const Error&) {
      continue;
    }
    ++accepted;
    CHECK(parse_cache_geometry(to_string(geometry)) == geometry);
    for (const CacheGeometry::Level* level : {&geometry.l1i, &geometry.l1d, &geometry.ll}) {
      const uint64_t sets = geometry.sets(*level);
      CHECK((std::has_single_bit(sets) && sets * level->ways * geometry.line == level->size));
      CHECK(sets * geometry.set_stride(*level) <=
            (level == &geometry.ll ? CacheGeometry::last_level_room : CacheGeometry::first_level_room));
      CHECK(geometry.set_stride(*level) <= 8 * geometry.line);
    }
  }
  CHECK(accepted > 100);
}

}  // namespace
}  // namespace tally::pmu
