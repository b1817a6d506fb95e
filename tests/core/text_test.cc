#include "core/text.h"

#include <doctest/doctest.h>

#include <random>
#include <set>

#include "core/suggest.h"

namespace tally {

TEST_CASE("counts are read as people type them") {
  CHECK(parse_count("100000") == 100000);
  CHECK(parse_count("100,000") == 100000);
  CHECK(parse_count("1_000_000") == 1000000);
  CHECK(parse_count("100k") == 100000);
  CHECK(parse_count("0x10") == 16);
  for (const char* bad : {"", "k", "1,5", "-1", "1.5", ",100", "18446744073709551616", "18446744073709552k"}) {
    CHECK_MESSAGE(!parse_count(bad), bad);
  }
}

TEST_CASE("durations") {
  CHECK(parse_duration("1.5") == 1'500'000'000);
  CHECK(parse_duration("20 ms") == 20'000'000);
  CHECK(parse_duration("2m") == 120'000'000'000);
  for (const char* bad : {"", "ms", "-1s", "1.2.3s", "1 week", "99999999999h"})
    CHECK_MESSAGE(!parse_duration(bad), bad);
}

TEST_CASE("grouped digits and CPU lists read back") {
  CHECK(group_digits(4000005) == "4,000,005");
  CHECK(format_cpu_list(std::vector{0, 1, 2, 5}) == "0-2,5");
  CHECK(parse_cpu_list("7,1-4,2,0-1,3-5") == std::vector{0, 1, 2, 3, 4, 5, 7});
  for (const char* bad : {"3-1", "1-2-3", "a", "1,", "0-99999999"}) CHECK_MESSAGE(!parse_cpu_list(bad), bad);

  std::mt19937_64 random(1);
  for (int round = 0; round < 500; ++round) {
    const uint64_t value = random() >> random() % 64;
    CHECK(parse_count(group_digits(value)) == value);
    std::set<int> chosen;
    for (uint64_t i = random() % 20; i > 0; --i) chosen.insert(static_cast<int>(random() % 32));
    const std::vector<int> cpus(chosen.begin(), chosen.end());
    CHECK(parse_cpu_list(format_cpu_list(cpus)) == cpus);
  }
}

TEST_CASE("near misses get suggestions") {
  const std::vector<std::string> names = {"instructions", "branches", "cond-branches", "calls"};
  CHECK(suggest("intsructions", names) == "did you mean 'instructions'?");
  CHECK(suggest("BRANCH", names) == "did you mean 'branches' or 'cond-branches'?");
  CHECK(suggest("zebra", names, "none") == "none");
}

}  // namespace tally
