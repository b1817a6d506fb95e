#include <doctest/doctest.h>

#include "core/text.h"
#include "pmu/engines.h"
#include "pmu/perf/open_failure.h"
#include "tests/pmu/perf/synthetic.h"

namespace tally::pmu::perf {
namespace {

using doctest::Contains;

// "TYPE@CPU" for each counter, and "<N" after a member of counter N's group.
std::string outline(const Plan& plan) {
  std::vector<std::string> parts;
  for (const PlannedCounter& counter : plan) {
    parts.push_back(fmt::format("{}@{}", counter.attr.type, counter.cpu));
    if (counter.leader) parts.back() += fmt::format("<{}", *counter.leader);
  }
  return join(parts, " ");
}

EventSum sum_of(const Plan& plan, int tid, const std::vector<std::optional<Reading>>& values) {
  REQUIRE(plan.size() == values.size());
  std::vector<CounterReading> readings;
  readings.reserve(plan.size());
  for (size_t i = 0; i < plan.size(); ++i) readings.push_back({&plan[i], tid, values[i]});
  return sum_readings(0, readings);
}

}  // namespace

TEST_CASE("each CPU has its socket, core and node") {
  const Topology topology = DescribedJob("skylake_server", "cs").topology;
  REQUIRE(topology.size() == 4);
  CHECK(std::tuple(topology[2].socket, topology[2].core, topology[2].node) == std::tuple(1, 0, 1));
  CHECK(std::tuple(topology[1].socket, topology[1].core, topology[1].node) == std::tuple(0, 1, 0));
}

TEST_CASE("every box of an uncore PMU is read on one CPU of each chosen socket") {
  const Plan plan = DescribedJob("skylake_server", "uncore_imc/cas_count_read/", {.whole_system = true}).counters();
  CHECK(outline(plan) == "13@0 13@2 14@0 14@2");
  CHECK_FALSE(static_cast<bool>(plan[0].attr.exclude_kernel || plan[0].attr.exclude_hv || plan[0].attr.exclude_guest));
  const EventSum sum = sum_of(plan, -1, {{{1, 9, 9}}, {{20, 9, 9}}, {{300, 9, 9}}, {{4000, 9, 9}}});
  CHECK(sum.count.value == 4321);
  CHECK(sum.by_cpu == std::map<int, uint64_t>{{0, 301}, {2, 4020}});
  CHECK(outline(DescribedJob("skylake_server", "energy-pkg", {.whole_system = true, .cpus = {3}}).counters()) == "9@2");
}

TEST_CASE("an offcore event is counted on every CPU, with its response mask") {
  const Plan plan =
      DescribedJob("skylake_server", "cpu/event=0xb7,umask=1,offcore_rsp=0x10001/", {.whole_system = true}).counters();
  CHECK(outline(plan) == "4@0 4@1 4@2 4@3");
  CHECK(plan[3].attr.config1 == 0x10001);
}

TEST_CASE("a multiplexed count is scaled and labelled, and one that never ran is not a zero") {
  const Plan plan = DescribedJob("skylake_server", "cycles").counters();
  CHECK(sum_of(plan, 7, {{{500, 100, 100}}}).count.quality == Quality::exact);
  const Count scaled = sum_of(plan, 7, {{{500, 100, 25}}}).count;
  CHECK(std::pair(scaled.value, scaled.quality) == std::pair(uint64_t{2000}, Quality::estimated));
  CHECK(sum_of(plan, 7, {{{0, 100, 0}}}).count.quality == Quality::incomplete);
  CHECK(sum_of(plan, 7, {std::nullopt}).count.quality == Quality::incomplete);
  CHECK(Reading{uint64_t{1} << 62, uint64_t{3} << 40, uint64_t{1} << 40}.scaled() == uint64_t{3} << 62);
}

TEST_CASE("a thread that ends before its turn on the PMU is estimated from the others") {
  const Plan plan = DescribedJob("skylake_server", "cycles").counters();
  const std::vector<CounterReading> readings = {{plan.data(), 7, Reading{500, 100, 50}, 0},
                                                {plan.data(), 8, Reading{0, 3, 0}, 1}};
  const EventSum sum = sum_readings(0, readings);
  CHECK(sum.by_thread == std::map<int, uint64_t>{{7, 1000}, {8, 30}});
  CHECK(sum.count.quality == Quality::estimated);
}

TEST_CASE("on a hybrid CPU, time on the other kind of core is not multiplexing") {
  const Count both = sum_of(DescribedJob("alder_lake", "rc0").counters(), 7, {{{30, 100, 40}}, {{5, 100, 60}}}).count;
  CHECK(std::pair(both.value, both.quality) == std::pair(uint64_t{35}, Quality::exact));
  const Count one = sum_of(DescribedJob("alder_lake", "cpu_core/event=0xc0/").counters(), 7, {{{5, 100, 60}}}).count;
  CHECK(std::pair(one.value, one.quality) == std::pair(uint64_t{5}, Quality::incomplete));
  CHECK(outline(DescribedJob("alder_lake", "{rc0,rc4}").counters()) == "8@-1 4@-1 8@-1<0 4@-1<1");
  CHECK_THROWS_AS(DescribedJob("alder_lake", "cpu_atom/event=1/", {.whole_system = true, .cpus = {0}}).counters(),
                  Error);
}

TEST_CASE("each kind of core has its own ticks, and only on its own CPUs") {
  CHECK(outline(DescribedJob("alder_lake", "ticks").counters(true)) == "4@0 4@1 8@2 8@3");
}

TEST_CASE("a count with any time on no counter is not exact, and is not scaled for a moment") {
  const Plan plan = DescribedJob("alder_lake", "rc0").counters();
  const Count count = sum_of(plan, 7, {{{30'000, 1'000'000, 400'000}}, {{5000, 1'000'000, 599'999}}}).count;
  CHECK(std::pair(count.value, count.quality) == std::pair(uint64_t{35'000}, Quality::estimated));
}

TEST_CASE("time off the PMU is found although the counters' own enabled times hide it") {
  const Plan plan = DescribedJob("alder_lake", "rc0").counters();
  const std::vector<CounterReading> readings = {{&plan[0], 7, Reading{30, 70, 40}}, {&plan[1], 7, Reading{10, 60, 40}}};
  CHECK(sum_readings(0, readings, 80).count.quality == Quality::exact);
  const Count count = sum_readings(0, readings, 160).count;
  CHECK(std::pair(count.value, count.quality) == std::pair(uint64_t{80}, Quality::estimated));
}

TEST_CASE("a CPU that this process may use has a counter, whatever a container's sysfs says") {
  const host::RecordedSource source("/sys/devices/system/cpu/online = 0-1\nallowed_cpus = 6-7");
  CHECK(watched_cpus({}, read_topology(source)) == std::vector{0, 1, 6, 7});
}

TEST_CASE("PEBS loads ask for address, latency and source, under the leader that large cores need") {
  DescribedJob loads("alder_lake", "mem-loads");
  const Plan plan = loads.samplers({1000});
  CHECK(outline(plan) == "8@2 8@3 4@0 4@0<2 4@1 4@1<4");
  CHECK(plan[2].attr.config == 0x8203);
  CHECK(plan[2].attr.sample_period == 0);
  constexpr uint64_t memory_fields = PERF_SAMPLE_ADDR | PERF_SAMPLE_WEIGHT | PERF_SAMPLE_DATA_SRC;
  CHECK((plan[3].attr.sample_type & memory_fields) == memory_fields);
  CHECK(std::pair<unsigned, unsigned>(plan[3].least_precise, +plan[3].attr.precise_ip) == std::pair(1U, 3U));
  CHECK(precision_notes(loads.job, loads.indices, "intel").at(0).c_str() == Contains("overwrites each PEBS timestamp"));
  CHECK(precision_notes(loads.job, loads.indices, "amd").empty());
}

TEST_CASE("the engine refuses what a PMU would get wrong") {
  const auto engine = make_perf_engine([](const events::Event&) { return Offer{Quality::exact}; });
  CHECK(engine->offer(DescribedJob("skylake_server", "energy-pkg").job, 0).remedy == "add -a");
  trace::Writer nowhere("/dev/null", {});
  Recorder recorder(nowhere);
  DescribedJob ibs("zen4", "mem-samples");
  ibs.job.recorder = &recorder;
  ibs.job.periods = {1000};
  CHECK(engine->offer(ibs.job, 0).reason.c_str() == Contains("multiples of 16"));
}

TEST_CASE("missing samples lower the quality") {
  const events::Event cycles = DescribedJob("zen4", "cycles").job.events.front();
  const auto judged = [&](uint64_t weight, uint64_t throttles, uint64_t lost) {
    Count count{.value = 100'000, .quality = Quality::sampled, .lost = lost};
    judge_samples(cycles, 1000, {.thinner = Thinner(0), .weight = weight, .throttles = throttles}, 2, count);
    return count.quality;
  };
  CHECK(judged(98'000, 0, 0) == Quality::sampled);
  CHECK(judged(40'000, 0, 0) == Quality::incomplete);
  CHECK(judged(98'000, 1, 0) == Quality::incomplete);
  CHECK(judged(98'000, 0, 1) == Quality::incomplete);
}

TEST_CASE("one errno is told apart by its causes") {
  const auto kind = [](int error, Scope scope, const AccessFacts& facts) {
    return explain_open_failure(error, make_attr({.type = PERF_TYPE_HARDWARE}), scope, facts).kind;
  };
  CHECK(kind(EACCES, {}, {.paranoid = 3}) == OpenFailure::no_pmu);
  CHECK(kind(EPERM, {}, {.paranoid = 2, .seccomp_filter = true}) == OpenFailure::seccomp);
  CHECK(kind(EACCES, {}, {.has_core_pmu = true, .paranoid = 3}) == OpenFailure::paranoid);
  CHECK(kind(EACCES, Scope::whole_cpu(0), {.has_core_pmu = true, .paranoid = 1}) == OpenFailure::paranoid);
  CHECK(kind(EACCES, Scope::thread(Tid{1}), {.has_core_pmu = true, .paranoid = 2}) == OpenFailure::denied);
  CHECK(kind(ENOENT, {}, {.has_core_pmu = true, .paranoid = 2}) == OpenFailure::no_such_event);
  CHECK(kind(ENOSYS, {}, {}) == OpenFailure::no_kernel_support);
}

}  // namespace tally::pmu::perf
