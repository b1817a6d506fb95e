#include <doctest/doctest.h>
#include <unistd.h>

#include <csignal>

#include "core/error.h"
#include "simulation.h"

namespace tally::checks {
namespace {

Result examine_apart(Finding (*first)(const Site&), uint64_t time_limit) {
  const auto sound = [](const Site&) { return pass("fine").figures(uint64_t{UINT64_MAX}, "many"); };
  const std::array<Check, 3> checks{{{"first", Level::counting, Check::each_cpu, "", first},
                                     {"dependent", Level::counting, Check::each_cpu, "first", sound},
                                     {"independent", Level::advice, Check::each_cpu, "", sound}}};
  return examine(*pmu::sim::make_simulated_machine(pmu::sim::find_scenario("no-pmu")),
                 {.cpus = {0}, .time_limit = time_limit, .checks = checks});
}

constexpr uint64_t ample_time = 120'000'000'000;

}  // namespace

TEST_CASE("a check that hangs is stopped, and leaves the verdict undetermined") {
  const Result result = examine_apart(
      [](const Site&) -> Finding {
        for (;;) ::pause();
      },
      20'000'000);
  CHECK(finding_in(result, "first").evidence == "it ran out of time, and was stopped");
  CHECK(finding_in(result, "first").quirk == "no-answer");
  CHECK(finding_in(result, "dependent").status == Status::skip);
  CHECK(verdicts_of(result) == "uuu");
}

TEST_CASE("a check that dies or throws takes no other with it") {
  const Result died = examine_apart([](const Site&) { return pass(std::to_string(::raise(SIGUSR2))); }, ample_time);
  CHECK(finding_in(died, "first").evidence == "it died of signal " + std::to_string(SIGUSR2));
  const Result threw = examine_apart([](const Site&) -> Finding { throw Error("no room"); }, ample_time);
  CHECK(finding_in(threw, "first").evidence == "no room");
  for (const Result* result : {&died, &threw}) {
    CHECK(verdicts_of(*result) == "uuu");
    CHECK((finding_in(*result, "independent").expected == Figure(uint64_t{UINT64_MAX})));
    CHECK((finding_in(*result, "independent").observed == Figure("many")));
  }
}

}  // namespace tally::checks
