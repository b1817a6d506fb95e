#include "virt-checks/gauge.h"

#include <algorithm>
#include <cstring>

#include "core/error.h"

namespace tally::checks {
namespace {

std::optional<uint64_t> interrupts_so_far(const Site& site) {
  constexpr size_t most_cpus_to_list = 16;
  return site.machine.disturbances(site.thorough || site.facts.cpu.online.size() <= most_cpus_to_list).interrupts;
}

}  // namespace

std::optional<uint64_t> Trial::skid(uint64_t period) const {
  if (overflows.samples.empty()) return std::nullopt;
  return std::max(overflows.samples.front().count, period) - period;
}

std::unique_ptr<pmu::counters::Counter> must_open(pmu::counters::Opened opened, const Subject& subject) {
  if (!opened.counter) throw os_error(opened.error_number, "open a counter for " + subject.name);
  return std::move(opened.counter);
}

std::string errno_name(int error_number) {
  const char* name = ::strerrorname_np(error_number);
  return name != nullptr ? name : fmt::format("error {}", error_number);
}

Gauge::Gauge(const Site& site, Subject subject)
    : site_(site), subject_(std::move(subject)), interrupts_before_(interrupts_so_far(site)) {}

int Gauge::refusal(uint64_t period) const { return site_.machine.open({subject_.event, period}).error_number; }

// From 5.9, rr adds the shortest period that it can set.
uint64_t Gauge::allowed_skid() const {
  return site_.skid_margin() + (site_.rr < events::RrRelease{5, 9} ? 0 : refusal(1) == 0 ? 1 : 32);
}

const Probe& Gauge::or_mixed(const Probe* probe) const {
  return probe->per_round(subject_.counts) != 0 ? *probe : probes::mixed;
}

uint64_t Gauge::rounds_for(const Probe& probe, uint64_t events) const {
  return std::max<uint64_t>(1, events / std::max<uint64_t>(1, probe.per_round(subject_.counts)));
}

uint64_t Gauge::expected(const Probe& probe, uint64_t rounds) {
  return probe.expected(subject_.counts, rounds) + edge_error();
}

// CPUs differ in whether the system calls that turn a counter on and off are user instructions, or branches. None takes
// them for conditional branches. The difference is the same in every run, and is not the counter's error.
int64_t Gauge::edge_error() {
  constexpr uint64_t rounds = 100;
  constexpr int64_t edges = 2;
  if (subject_.counts == events::Portable::cond_branches) return 0;
  if (!edge_error_) {
    const uint64_t least =
        std::min(observe(probes::taken, rounds, {}).observed, observe(probes::taken, rounds, {}).observed);
    const auto error = static_cast<int64_t>(least - probes::taken.expected(subject_.counts, rounds));
    edge_error_ = error >= -edges && error <= edges ? error : 0;
  }
  return *edge_error_;
}

Trial Gauge::observe(const Probe& probe, uint64_t rounds, const Setup& setup) {
  pmu::counters::Machine& machine = site_.machine;
  const auto counter =
      must_open(machine.open({subject_.event, setup.first_period != 0 ? setup.first_period : setup.period}), subject_);
  const auto minus = subject_.minus ? must_open(machine.open({*subject_.minus}), subject_) : nullptr;
  if (const int error = setup.first_period != 0 ? counter->set_period(setup.period) : 0; error != 0) {
    throw os_error(error, "change a counter's period");
  }
  machine.run(probe.program(rounds), setup.surroundings);

  const auto reading = counter->read();
  const auto excess = minus ? minus->read() : pmu::counters::Reading{};
  if (!reading || !excess) return {.crowded_out = true};
  return {0, reading->value - std::min(excess->value, reading->value), reading->multiplexed(),
          counter->take_overflows()};
}

Trial Gauge::run(const Probe& probe, uint64_t rounds, const Setup& setup) {
  Trial trial = observe(probe, rounds, setup);
  trial.expected = expected(probe, rounds);
  events_ += trial.observed;
  overflows_ += trial.overflows.samples.size();
  return trial;
}

bool Gauge::counts_at_all() { return refusal() == 0 && observe(probes::mixed, 100, {}).observed != 0; }

Skids Gauge::time_interrupts(size_t trials) {
  Skids skids{.tail = std::max<uint64_t>(3 * site_.skid_margin(), 10'000)};
  for (size_t i = 0; i < trials; ++i) {
    // The period is longer than the tail, so that there is one overflow. It varies, so that it falls on every branch.
    const uint64_t period = skids.tail + 1000 + i;
    const uint64_t rounds = rounds_for(probes::mixed, period + skids.tail) + 2;
    if (const auto skid = run(probes::mixed, rounds, {period}).skid(period)) {
      skids.sorted.push_back(*skid);
    } else {
      ++skids.lost;
    }
  }
  std::ranges::sort(skids.sorted);
  return skids;
}

Finding Gauge::credit(Finding finding) const {
  finding.event = subject_.name;
  finding.events = events_;
  const std::optional<uint64_t> now = interrupts_so_far(site_);
  if (overflows_ != 0) {
    finding.interrupts = overflows_;
  } else if (now && interrupts_before_ && *now >= *interrupts_before_) {
    finding.interrupts = *now - *interrupts_before_;
  }
  return finding;
}

}  // namespace tally::checks
