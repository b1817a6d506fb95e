// The diagnosis does not depend on the particular numbers of a scenario.

#include <doctest/doctest.h>

#include "simulation.h"

namespace tally::checks {
namespace {

using pmu::sim::Dice;
using pmu::sim::Occasion;
using pmu::sim::Scenario;

// Each case is a healthy PMU with a random skid within rr's margin of 100, to which `change` adds a fault.
void expect_always(const std::string& quirks, const char* host, const std::function<void(Scenario&, Dice&)>& change) {
  for (uint64_t seed = 1; seed <= 20; ++seed) {
    Dice dice(seed);
    Scenario scenario = pmu::sim::find_scenario(host);
    scenario.model = {.counters = dice.between(3, 12), .seed = dice.roll()};
    scenario.model.counter.least_skid = dice.between(0, 3);
    scenario.model.counter.most_skid = dice.between(10, 100);
    change(scenario, dice);
    INFO("seed ", seed);
    CHECK(quirks_of(examine_scenario(scenario, {.cpus = {static_cast<int>(seed % 4)}})) == quirks);
  }
}

int64_t nonzero_error(Dice& dice, uint64_t most) {
  const auto size = static_cast<int64_t>(dice.between(1, most));
  return dice.roll() % 2 == 0 ? size : -size;
}

}  // namespace

TEST_CASE("a healthy PMU raises nothing") {
  for (const char* host : {"ideal", "ideal-zen", "ideal-bulldozer", "ideal-arm", "xen-zero-counter"}) {
    INFO(std::string(host));
    expect_always("", host, [](Scenario&, Dice&) {});
  }
}

TEST_CASE("Xen's rewrite is named by its behaviour, whatever the hypervisor calls itself") {
  for (const char* host : {"xen-zero-counter", "ideal"}) {
    expect_always("xen-zero-counter", host, [](Scenario& each, Dice&) { each.model.counter.xen_zero_rewrite = true; });
  }
  expect_always("xen-zero-counter", "xen-zero-counter", [](Scenario& each, Dice& dice) {
    each.model.counter = {.most_skid = dice.between(0, 2), .xen_zero_rewrite = true};
  });
}

TEST_CASE("other errors at an overflow are not blamed on Xen, even under Xen") {
  expect_always("interrupt-miscount", "xen-zero-counter",
                [](Scenario& each, Dice& dice) { each.model.counter.error_per_interrupt = nonzero_error(dice, 3); });
}

TEST_CASE("dropped events are found, down to one in a million") {
  expect_always("drops-events", "ideal", [](Scenario& each, Dice& dice) {
    each.model.counter.drop_event_one_in = 1'000'000 >> dice.between(0, 14);
  });
}

TEST_CASE("late and lost interrupts are told apart") {
  expect_always("large-skid", "ideal",
                [](Scenario& each, Dice& dice) { each.model.counter.most_skid = dice.between(200, 9000); });
  expect_always("lost-interrupt", "ideal",
                [](Scenario& each, Dice& dice) { each.model.counter.lose_interrupt_one_in = dice.between(2, 8); });
}

TEST_CASE("an error on one kind of occasion is put down to that occasion") {
  const std::map<Occasion, std::string> quirks{
      {Occasion::system_call, "system-call-miscount"}, {Occasion::page_fault, "fault-miscount"},
      {Occasion::signal, "signal-miscount"},           {Occasion::sleep, "switch-miscount"},
      {Occasion::preemption, "load-miscount"},         {Occasion::migration, "migration-miscount"}};
  for (const auto& entry : quirks) {
    expect_always(entry.second, "ideal", [&](Scenario& each, Dice& dice) {
      each.model.miscounts = {{entry.first, nonzero_error(dice, 40), dice.between(1, 4)}};
    });
  }
}

TEST_CASE("the figure for several CPUs is that of the worst") {
  const auto skid_on = [](std::vector<int> cpus) {
    return finding_in(examine_simulation("large-skid", {.cpus = std::move(cpus)}), "skid").observed;
  };
  // The model's dice roll in the same order, so each list repeats the runs of the one before.
  const std::array skids{skid_on({0}), skid_on({0, 1}), skid_on({0, 1, 2}), skid_on({0, 1, 2, 3})};
  CHECK(std::ranges::is_sorted(skids));
  CHECK((skids.front() < skids.back()));
}

TEST_CASE("the taskset list is just the CPUs that count") {
  for (unsigned dead = 1; dead < 15; ++dead) {
    Scenario scenario = pmu::sim::find_scenario("ideal");
    std::vector<int> alive;
    for (int cpu = 0; cpu < 4; ++cpu) ((dead >> cpu & 1) != 0 ? scenario.model.dead_cpus : alive).push_back(cpu);
    CHECK(parse_cpu_list(examine_scenario(scenario).taskset()) == alive);
  }
}

}  // namespace tally::checks
