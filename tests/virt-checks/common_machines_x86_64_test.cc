// pmucheck and tally together, on the machines that people have.

#include <doctest/doctest.h>

#include <numeric>

#include "events/resolver.h"
#include "pmu/measure.h"
#include "pmu/perf/perf_engine.h"
#include "pmu/sim/driver.h"
#include "simulation.h"
#include "virt-checks/trust.h"

namespace tally::checks {
namespace {

using pmu::sim::Scenario;

// Tally's engines as they would be on a simulated machine.
class SimulatedTally {
 public:
  explicit SimulatedTally(Scenario scenario) : scenario_(std::move(scenario)) {
    const auto refusal = [this](const pmu::perf::PlannedCounter& counter, int /*tid*/) { return refusal_of(counter); };
    const auto judge = [this](const events::Event& event) { return judge_event(*machine_, event); };
    toolkit_.engines.push_back(pmu::perf::make_engine_for({source_, refusal}, judge));
    if (driver_.cpu().architecture == "x86_64") toolkit_.engines.push_back(pmu::make_translate_engine());
    toolkit_.engines.push_back(pmu::make_step_engine());
  }

  pmu::Job job(const std::string& list) const {
    events::Resolver resolver(source_);
    resolver.set_aliases({});
    return {.target = {.command = {.arguments = {"ls"}}}, .events = resolver.resolve_lists({&list, 1})};
  }
  pmu::Offer offer(const std::string& event) const { return toolkit_.engines[0]->offer(job(event), 0); }

  // The engine that `tally stat -e LIST -- ls` takes. If that is perf, every counter of its plan must open.
  std::string engine_for(const std::string& list) const {
    const pmu::Job stat = job(list);
    const std::vector<const pmu::Engine*> engines = pmu::choose_engines(stat, toolkit_);
    CHECK(std::ranges::count(engines, engines[0]) == std::ssize(engines));
    if (engines[0]->name() == "perf") check_plan(stat);
    return std::string(engines[0]->name());
  }

  // Each event has one counter for each CPU, which the kernel accepts and which counts there.
  void check_plan(const pmu::Job& stat) const {
    std::vector<size_t> indices(stat.events.size());
    std::iota(indices.begin(), indices.end(), 0);
    const pmu::perf::Plan plan = pmu::perf::plan_counters(stat, indices, {pmu::perf::read_topology(source_), true});
    CHECK(plan.size() == stat.events.size() * driver_.cpu().online.size());
    for (const pmu::perf::PlannedCounter& counter : plan) {
      CHECK(refusal_of(counter) == 0);
      CHECK(driver_.decode({counter.attr.type, counter.attr.config}, counter.cpu).signal != pmu::sim::Signal::nothing);
    }
  }

 private:
  int refusal_of(const pmu::perf::PlannedCounter& counter) const {
    return driver_.refusal({counter.attr.type, counter.attr.config}, counter.cpu);
  }

  Scenario scenario_;
  host::RecordedSource source_{scenario_.host};
  pmu::sim::PmuDriver driver_{scenario_.model, source_};
  std::unique_ptr<pmu::counters::Machine> machine_ = pmu::sim::make_simulated_machine(scenario_);
  pmu::Toolkit toolkit_;
};

Scenario amended(const char* name, std::string_view lines = {}) {
  Scenario scenario = pmu::sim::find_scenario(name);
  scenario.host += lines;
  return scenario;
}

constexpr std::string_view frozen_in_firmware = R"(
/sys/devices/cpu/freeze_on_smi = 1
/sys/devices/cpu_core/freeze_on_smi = 1
/sys/devices/cpu_atom/freeze_on_smi = 1
)";

}  // namespace

TEST_CASE("a healthy machine has no blocker and a faulty one has the one that it states, whatever the skids") {
  for (Scenario scenario : pmu::sim::common_machines()) {
    for (scenario.model.seed = 1; scenario.model.seed <= 3; ++scenario.model.seed) {
      INFO(scenario.name, " with seed ", scenario.model.seed);
      const Result result = examine_scenario(scenario);
      CHECK(blockers_of(result) == scenario.blocker.value());
      CHECK(result.verdicts[Level::rr] == (scenario.blocker->empty() ? Verdict::pass : Verdict::fail));
    }
  }
}

TEST_CASE("a partial PMU is named as a filter, with the cloud's remedy") {
  const Result aws = examine_simulation("aws-partial-pmu", {});
  CHECK(mentions(aws.obstacle(Level::rr)->remedy, "whole socket"));
  CHECK(aws.obstacle(Level::rr)->who == "cloud provider");
  const Result google = examine_scenario(amended(
      "aws-partial-pmu", "/sys/class/dmi/id = <absent>\n/sys/class/dmi/id/product_name = Google Compute Engine\n"));
  CHECK(blockers_of(google) == "filtered-event");
  CHECK(mentions(google.obstacle(Level::rr)->remedy, "STANDARD"));
}

TEST_CASE("tally stat takes the perf engine just where its count is exact") {
  // For the default events, ticks, and calls with returns. x86's instructions gain by interrupts, and only Intel has
  // an event for calls.
  const std::map<std::string, std::string> engines{
      {"skylake-server", "translate translate translate"},  // it has TSX
      {"alder-lake-laptop",
       "translate translate translate"},  // freeze_on_smi is 0, as on the next AWS and WSL2 machines
      {"alder-lake-packaged-rr", "translate translate translate"},
      {"alder-lake-ubuntu", "translate translate translate"},
      {"zen3-desktop", "translate perf translate"},
      {"zen3-secure-boot", "translate translate translate"},
      {"zen5-desktop", "translate perf translate"},
      {"zen5-packaged-rr", "translate perf translate"},
      {"kvm-amd-guest", "translate translate translate"},  // a counter stalls
      {"aws-whole-pmu", "translate translate translate"},
      {"aws-partial-pmu", "translate translate translate"},
      {"graviton3", "perf perf step"},
      {"wsl2", "translate translate translate"},
      {"wsl2-as-installed", "translate translate translate"},
      {"wsl2-no-pmu", "translate translate translate"},
  };
  const auto chosen = [](const Scenario& scenario) {
    const SimulatedTally tally(scenario);
    return tally.engine_for("instructions,branches") + " " + tally.engine_for("ticks") + " " +
           tally.engine_for("calls,returns");
  };
  for (const Scenario& scenario : pmu::sim::common_machines()) {
    CHECK_MESSAGE(chosen(scenario) == engines.at(scenario.name), scenario.name);
  }
  CHECK(chosen(amended("alder-lake-laptop", frozen_in_firmware)) == "translate perf translate");
  CHECK(chosen(amended("aws-whole-pmu", frozen_in_firmware)) == "translate perf perf");
  CHECK(chosen(amended("wsl2", frozen_in_firmware)) == "translate perf perf");
  CHECK(chosen(amended("aws-partial-pmu", frozen_in_firmware)) == "translate translate translate");
  CHECK(chosen(amended("skylake-server", "cpuid 7 0 = 0 0x128 0 0\n")) == "translate perf perf");
}

TEST_CASE("under --engine perf, each event that is on offer has a plan that opens") {
  for (const Scenario& scenario : pmu::sim::common_machines()) {
    const SimulatedTally tally(scenario);
    for (const char* event : {"instructions", "branches", "ticks", "calls", "returns"}) {
      INFO(scenario.name, " ", std::string(event));
      if (tally.offer(event).quality) tally.check_plan(tally.job(event));
    }
  }
}

TEST_CASE("a counter that passes every probe is not exact where a rare fault is known") {
  for (const auto& [name, reason] : std::map<std::string, std::string>{{"skylake-server", "TSX"},
                                                                       {"alder-lake-laptop", "cpu_core/freeze_on_smi"},
                                                                       {"aws-whole-pmu", "cpu/freeze_on_smi"},
                                                                       {"kvm-amd-guest", "stall"},
                                                                       {"xen-zero-counter", "Xen"}}) {
    const pmu::Offer offer = SimulatedTally(pmu::sim::find_scenario(name)).offer("ticks");
    CHECK(offer.quality == Quality::unverified);
    CHECK_MESSAGE(mentions(offer.reason, reason), offer.reason);
  }
}

TEST_CASE("at Ubuntu's level of 4, tally names the sysctl although it has CAP_PERFMON") {
  const pmu::Offer offer = SimulatedTally(pmu::sim::find_scenario("alder-lake-ubuntu")).offer("ticks");
  CHECK(mentions(offer.reason, "perf_event_paranoid is 4"));
  CHECK(mentions(offer.remedy, "sysctl"));
}

}  // namespace tally::checks
