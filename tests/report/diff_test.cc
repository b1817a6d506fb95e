#include "report/diff/diff.h"

#include <doctest/doctest.h>

#include <random>

#include "report/diff/diff_text.h"
#include "report/diff/line_matching.h"

namespace tally::report::diff {
namespace {

Snapshot profiled_run(const Places& places) {
  uint64_t total = 0;
  for (const auto& [place, cost] : places) total += cost;
  return {
      .events = {
          {.name = "instructions", .total = {total, Quality::exact, "step"}, .profile = Profile{.places = places}}}};
}

ProfileChanges changes_between(const Places& before, const Places& after) {
  return compare(profiled_run(before), profiled_run(after)).events.at(0).within;
}

TEST_CASE("limits are read as people type them") {
  for (const char* text : {"1.5%", " 1.5 % ", "+1.50%", "1,5%", "1.5\u00a0%"})
    CHECK(Limit::parse(text)->to_string() == "1.5%");
  for (const char* text : {"1000", "1,000", "1k"}) CHECK(Limit::parse(text)->to_string() == "1,000");
  for (const char* text :
       {"", "%", "-1%", "1.5", "1,000%", "1%%", "nan%", "1e3%", "0.0000000001%", "99999999999999999999%"}) {
    CHECK_FALSE(Limit::parse(text));
  }
}

TEST_CASE("a limit holds to the last count, even where a double could not tell") {
  std::mt19937_64 random(1);
  const Limit limit = *Limit::parse("0.1%");
  for (int round = 0; round < 1000; ++round) {
    const uint64_t before = random() >> (2 + round % 60);
    CHECK_FALSE(limit.is_exceeded(before, before + before / 1000));
    CHECK(limit.is_exceeded(before, before + before / 1000 + 1));
  }
}

TEST_CASE("a small change never reads as 0%") {
  CHECK(describe_change({1'000'000, 1'000'001}) == "+1 (+0.00010%)");
  CHECK(describe_change({4000, 1000}) == "-3,000 (-75.00%)");
  CHECK(describe_change({0, 7}) == "+7");
}

TEST_CASE("lines that an edit moved are paired by their costs") {
  const std::vector<LinePair> expected = {{10, 13}, {std::nullopt, 14}, {11, 15}, {12, 16}};
  CHECK(match_lines({{10, 5}, {11, 900}, {12, 30}}, {{13, 5}, {14, 2}, {15, 901}, {16, 30}}) == expected);
}

TEST_CASE("the changes by function and by line each add up to the change of the total") {
  std::mt19937 random(2);
  const auto some_places = [&] {
    Places places;
    const auto name = [&] { return std::string(1, static_cast<char>('a' + random() % 3)); };
    for (auto i = random() % 40; i > 0; --i)
      places[{name(), name(), name(), static_cast<uint32_t>(random() % 8)}] = random() % 50;
    return places;
  };
  for (int round = 0; round < 200; ++round) {
    const EventDiff whole = compare(profiled_run(some_places()), profiled_run(some_places())).events.at(0);
    const ProfileChanges& event = whole.within;
    int64_t by_function = 0;
    int64_t by_line = 0;
    for (const FunctionChange& row : event.functions) by_function += row.change.delta();
    for (const LineChange& row : event.lines) by_line += row.change.delta();
    CHECK(by_function == whole.total().delta());
    CHECK(by_line == whole.total().delta());
  }
}

TEST_CASE("another program name or folder is no change") {
  const ProfileChanges event = changes_between({{{"old", "f", "/a/f.c", 3}, 10}}, {{{"new", "f", "/b/f.c", 3}, 10}});
  CHECK(event.functions.empty());
  CHECK(event.lines.empty());
}

TEST_CASE("a renamed program and a newer library keep their functions apart from those of the same name") {
  const auto places = [](const std::string& program, const std::string& library, uint64_t cost) {
    return Places{{{program, "_start"}, 11},
                  {{program, program + "+0x1020"}, 4},
                  {{"ld.so", "_start"}, 2},
                  {{program, "init"}, 5},
                  {{library, "init"}, cost}};
  };
  const ProfileChanges event = changes_between(places("old", "libz.so.1.2", 7), places("new", "libz.so.1.3", 9));
  REQUIRE(event.functions.size() == 1);
  CHECK(event.functions[0].module == "libz.so.1.3");
  CHECK(event.functions[0].change.delta() == 2);
}

TEST_CASE("stripped code is compared by address, unless it has moved") {
  const Places before = {{{"p", "p+0x10"}, 100}, {{"p", "p+0x20"}, 900}};
  ProfileChanges event =
      changes_between(before, {{{"p", "p+0x10"}, 100}, {{"p", "p+0x20"}, 900}, {{"p", "p+0x30"}, 3}});
  REQUIRE(event.functions.size() == 1);
  CHECK(event.functions[0].function == "p+0x30");

  event = changes_between(before, {{{"p", "p+0x20"}, 100}, {{"p", "p+0x30"}, 903}});
  REQUIRE(event.functions.size() == 1);
  CHECK(event.functions[0].function == "[unnamed code of p]");
  CHECK(event.functions[0].change.delta() == 3);
}

TEST_CASE("debug information on one side only does not bury the change") {
  const ProfileChanges event =
      changes_between({{{"libc", "[unknown]"}, 500}, {{"p", "f", "f.c", 3}, 10}},
                      {{{"libc", "a", "a.c", 1}, 200}, {{"libc", "b", "b.c", 1}, 300}, {{"p", "f", "f.c", 3}, 11}});
  REQUIRE(event.functions.size() == 1);
  CHECK(event.functions[0].function == "f");
}

}  // namespace
}  // namespace tally::report::diff
