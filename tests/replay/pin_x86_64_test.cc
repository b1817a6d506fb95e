#include <doctest/doctest.h>

#include <bitset>
#include <filesystem>
#include <random>

#include "core/files.h"
#include "core/scratch.h"
#include "replay/pin/checkout_paths.h"
#include "replay/pin/taken_ranges.h"

namespace tally::replay {
namespace {

TEST_CASE("taken ranges agree with a bitmap") {
  constexpr uint64_t size = 200;
  std::mt19937 random(1);
  TakenRanges taken;
  std::bitset<size> bits;
  const auto is_free = [&](uint64_t begin, uint64_t end) {
    while (begin < end && !bits[begin]) ++begin;
    return begin == end;
  };
  for (int round = 0; round < 3000; ++round) {
    const uint64_t begin = random() % (size - 20);
    const uint64_t end = begin + 1 + random() % 19;
    CHECK(taken.overlaps({{begin}, {end}}) == !is_free(begin, end));
    const bool adds = random() % 2 == 0;
    adds ? taken.add({{begin}, {end}}) : taken.remove({{begin}, {end}});
    for (uint64_t i = begin; i < end; ++i) bits[i] = adds;

    const uint64_t length = 1 + random() % 12;
    const uint64_t alignment = uint64_t{1} << random() % 3;
    const uint64_t top = begin + random() % (size - begin);
    uint64_t highest = UINT64_MAX;
    for (uint64_t at = align_up(begin, alignment); at + length <= top; at += alignment) {
      if (is_free(at, at + length)) highest = at;
    }
    CHECK(taken.highest_gap({{begin}, {top}}, length, alignment).value_or(Address{UINT64_MAX}).value == highest);
  }
}

TEST_CASE("a checkout's paths lead back to its files, and other paths stay") {
  const ScratchDirectory scratch;
  make_directories(scratch.file("a/b"));
  const std::string above = std::filesystem::canonical(scratch.file("a"));
  const CheckoutPaths paths(scratch.file("a/b"));
  const std::string top = paths.visible(above + "/b");
  CHECK(top.find(above) == std::string::npos);
  for (const std::string rest : {"", "/", "/c", "/c/../d"}) {
    const std::string path = fmt::format("{}/b{}", above, rest);
    CHECK(paths.real(paths.visible(path)) == path);
  }
  CHECK(paths.real(top + "/../c") == above + "/c");
  for (const std::string& other : {above + "/bc", std::string("b/c"), std::string("/usr/../etc"), std::string()}) {
    CHECK(paths.visible(other) == other);
    CHECK(paths.real(other) == other);
  }
}

}  // namespace
}  // namespace tally::replay
