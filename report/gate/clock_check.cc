#include "report/gate/clock_check.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/command_line.h"
#include "core/text.h"

namespace tally::report::gate {
namespace {

// In percent. A factor of ten moves even a harness that tries only powers of ten.
constexpr uint64_t fast_clock = 1000;
constexpr uint64_t slow_clock = 10;
// Tried first where most of the work seems to follow the clock, since the slow one would make it ten times as much.
constexpr uint64_t halved_clock = 50;

// As parts of the usual count.
constexpr double least_fall = 0.002;
constexpr double large_fall = 0.2;
constexpr double least_growth = 0.03;

struct Harness {
  std::string_view sign;  // in the name of a function or module, or in the command
  std::string_view remedy;
};

constexpr auto harnesses = std::to_array<Harness>({
    {"libbenchmark",
     "give each Google Benchmark ->Iterations(N) or, from version 1.8, pass --benchmark_min_time=1000x"},
    {"benchmark::State",
     "give each Google Benchmark ->Iterations(N) or, from version 1.8, pass --benchmark_min_time=1000x"},
    {"-test.bench", "pass -test.benchtime=100x"},
    {"testing.(*B)", "pass -test.benchtime=100x"},
    {"criterion::", "pass --test in place of --bench, so that Criterion runs each benchmark once"},
    {"divan::", "pass --sample-count and --sample-size"},
    {"test::bench::", "leave out --bench, so that each benchmark runs once"},
    {"nanobench::", "set epochs() and epochIterations()"},
    {"Catch::Benchmark", "put the code in a test case with a loop of its own, in place of BENCHMARK"},
    {"pytest", "pass --benchmark-disable, or use benchmark.pedantic() with rounds and iterations"},
    {"timeit", "give timeit a number, as with -n 1000"},
    {"libjvm", "use a loop of a fixed length or, with JMH, pass -bm ss"},
    {"node", "use a loop of a fixed length or, with tinybench, set time and warmupTime to 0 and give iterations"},
});

std::string_view remedy_for(const Benchmark& benchmark, const diff::Snapshot& run) {
  const std::string command = join_command_line(benchmark.command);
  const std::optional<diff::Profile>& profile = run.events.front().profile;
  for (const auto& [sign, remedy] : harnesses) {
    const auto has_sign = [wanted = sign](const auto& entry) {
      const bool is_qualified = wanted.find_first_of(":.") != std::string_view::npos;
      return (is_qualified ? entry.first.function : entry.first.module).find(wanted) != std::string::npos;
    };
    if (command.find(sign) != std::string::npos || (profile && std::ranges::any_of(profile->places, has_sign))) {
      return remedy;
    }
  }
  return "give its harness a fixed number of iterations, as with ->Iterations(N) or -test.benchtime=100x";
}

using Figures = std::map<std::string, uint64_t>;

Figures judged_figures(const Benchmark& benchmark, const diff::Snapshot& run) {
  Figures figures;
  for (const diff::EventCounts& event : run.events) {
    if (!benchmark.limits.judges_only_regions) figures[event.name] = event.total.value;
    for (const auto& [name, value] : event.regions)
      figures[fmt::format("{} in the region {}", event.name, name)] = value;
  }
  return figures;
}

class ClockTrial {
 public:
  ClockTrial(const Benchmark& benchmark, const diff::Snapshot& run)
      : benchmark_(benchmark), usual_(judged_figures(benchmark, run)) {}

  bool needs(uint64_t speed) const {
    if (!finding_.empty()) return false;
    return speed == fast_clock || (speed == slow_clock ? !falls_.empty() : has_large_fall());
  }

  void take(uint64_t speed, const Run& run) {
    if (speed == fast_clock) return take_fast(run);
    if (run.timed_out && has_large_fall()) finding_ = "it ran into its timeout with a slower clock";
    if (!run.counts) return;
    const Figures slow = judged_figures(benchmark_, *run.counts);
    for (const auto& [name, fall] : falls_) {
      // Work that follows the clock grows by about as much as it fell with the halved clock, and by ten times that with
      // the slow one.
      const double wanted = std::max(least_growth, speed == halved_clock ? fall / 2 : fall * 2);
      if (!slow.contains(name) || change_of(name, slow) < wanted) continue;
      finding_ = fmt::format("{} went from {} to {} with the clock at {}% of its speed", name,
                             group_digits(usual_.at(name)), group_digits(slow.at(name)), speed);
      return;
    }
  }

  const std::string& finding() const { return finding_; }

 private:
  // A time limit of the program's own may end the fast run. The slower clocks then decide alone.
  void take_fast(const Run& run) {
    const Figures fast = run.counts ? judged_figures(benchmark_, *run.counts) : Figures();
    for (const auto& [name, value] : usual_) {
      const double fall = fast.contains(name) ? -change_of(name, fast) : large_fall;
      if (value != 0 && fall >= least_fall) falls_[name] = fall;
    }
  }

  double change_of(const std::string& name, const Figures& figures) const {
    return static_cast<double>(figures.at(name)) / static_cast<double>(std::max<uint64_t>(usual_.at(name), 1)) - 1;
  }

  bool has_large_fall() const {
    return std::ranges::any_of(falls_, [](const auto& entry) { return entry.second >= large_fall; });
  }

  const Benchmark& benchmark_;
  Figures usual_;
  std::map<std::string, double> falls_;
  std::string finding_;
};

}  // namespace

std::vector<std::string> find_clock_followers(std::span<const Benchmark> benchmarks,
                                              std::span<const diff::Snapshot* const> runs, const Measure& measure) {
  std::map<size_t, ClockTrial> trials;
  for (size_t i = 0; i < benchmarks.size(); ++i) {
    if (runs[i] != nullptr) trials.try_emplace(i, benchmarks[i], *runs[i]);
  }
  for (const uint64_t speed : {fast_clock, halved_clock, slow_clock}) {
    std::vector<Benchmark> chosen;
    std::vector<ClockTrial*> waiting;
    for (auto& [index, trial] : trials) {
      if (!trial.needs(speed)) continue;
      chosen.push_back(benchmarks[index]);
      chosen.back().detail = Detail::totals;
      chosen.back().clock_speed = speed;
      waiting.push_back(&trial);
    }
    const std::vector<Run> results = measure(chosen);
    for (size_t i = 0; i < waiting.size(); ++i) waiting[i]->take(speed, results[i]);
  }
  std::vector<std::string> refusals(benchmarks.size());
  for (const auto& [index, trial] : trials) {
    if (trial.finding().empty()) continue;
    refusals[index] = fmt::format("it fits its iterations to the clock, so slower code would pass ({}): {}",
                                  trial.finding(), remedy_for(benchmarks[index], *runs[index]));
  }
  return refusals;
}

}  // namespace tally::report::gate
