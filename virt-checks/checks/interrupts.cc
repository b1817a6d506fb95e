#include <algorithm>

#include "core/error.h"
#include "core/text.h"
#include "virt-checks/checks/checks.h"
#include "virt-checks/gauge.h"

namespace tally::checks {
namespace {

constexpr uint64_t safe_period = 128;  // no PMU asks for more

// Three runs around one overflow: one event short of it, ending on it, and going well past it.
struct Boundary {
  uint64_t period = 0;
  Trial before;
  Trial on;
  Trial past;
};

Boundary run_boundary(Gauge& gauge, uint64_t events) {
  const uint64_t rounds = gauge.rounds_for(probes::taken, events);
  const uint64_t period = gauge.expected(probes::taken, rounds);
  return {period, gauge.run(probes::taken, rounds, {period + 1}), gauge.run(probes::taken, rounds, {period}),
          gauge.run(probes::taken, rounds + gauge.rounds_for(probes::taken, 150), {period})};
}

Finding judge_delivery(const Skids& skids) {
  const uint64_t trials = skids.sorted.size() + skids.lost;
  Finding finding = skids.lost == 0 ? pass(fmt::format("all {} overflows interrupted", trials))
                                    : fail(skids.sorted.empty() ? "no-interrupt" : "lost-interrupt",
                                           fmt::format("{} of {} overflows raised no interrupt", skids.lost, trials));
  return std::move(finding).figures(trials, skids.sorted.size());
}

}  // namespace

Finding check_interrupt_delivery(const Site& site) {
  Gauge gauge(site);
  if (const int error = gauge.refusal(100'000); error != 0) {
    return fail("no-interrupt", "a counter with a period gives " + errno_name(error));
  }
  return gauge.credit(judge_delivery(gauge.time_interrupts(site.repeats(48))));
}

// The probe makes a system call every few events, so most of these interrupts arrive in the kernel.
Finding check_kernel_entry(const Site& site) {
  Gauge gauge(site);
  const uint64_t trials = site.repeats(12);
  const uint64_t rounds = gauge.rounds_for(probes::system_calls, safe_period * 3 / 2);
  uint64_t arrived = 0;
  for (uint64_t i = 0; i < trials; ++i) {
    arrived += gauge.run(probes::system_calls, rounds, {safe_period + i % 12}).overflows.samples.empty() ? 0 : 1;
  }
  const std::string evidence = fmt::format("{} of {} overflows beside a system call interrupted", arrived, trials);
  return gauge.credit(
      (arrived == trials ? pass(evidence) : fail("kernel-entry-interrupt", evidence)).figures(trials, arrived));
}

Finding check_skid(const Site& site) {
  Gauge gauge(site);
  const uint64_t margin = gauge.allowed_skid();
  Skids skids = gauge.time_interrupts(site.repeats(32));
  // rr expects a Zen to be late now and then, so there it matters how often.
  const bool may_be_late = site.has_trait("rare-skid") && skids.lost == 0 && skids.sorted.back() > margin;
  if (may_be_late) {
    const Skids more = gauge.time_interrupts(128);
    skids.lost = more.lost;
    skids.sorted.insert(skids.sorted.end(), more.sorted.begin(), more.sorted.end());
    std::ranges::sort(skids.sorted);
  }
  if (skids.lost != 0) return gauge.credit(judge_delivery(skids));
  const uint64_t median = skids.sorted[skids.sorted.size() / 2];
  const uint64_t greatest = skids.sorted.back();
  const auto late = static_cast<size_t>(skids.sorted.end() - std::ranges::upper_bound(skids.sorted, margin));
  Finding finding = pass(fmt::format("skid from {} to {}, median {}; rr allows {}", group_digits(skids.sorted.front()),
                                     group_digits(greatest), group_digits(median), group_digits(margin)));
  if (median >= skids.tail) {
    finding = fail("late-interrupt", finding.evidence + "; they came only when the loop ended");
  } else if (late != 0) {
    const std::string evidence =
        fmt::format("{}, and {} of {} were later", finding.evidence, late, skids.sorted.size());
    finding =
        may_be_late && 8 * late <= skids.sorted.size() ? warn("rare-skid", evidence) : fail("large-skid", evidence);
  }
  return gauge.credit(std::move(finding).figures("at most " + group_digits(margin), greatest));
}

// Xen adds one when the register reads exactly 0 in its handler, that is, when the interrupt has not skidded. An
// overflow on the last event of a run cannot skid. One in a dense loop nearly always does, and then Xen adds nothing.
Finding check_xen_zero_counter(const Site& site) {
  if (site.subject.minus) return skip("it needs a single event");
  Gauge gauge(site);
  std::vector<Boundary> boundaries;
  for (size_t i = 0; i < site.repeats(3); ++i) {
    for (const uint64_t events : {500, 200, 4096}) boundaries.push_back(run_boundary(gauge, events));
  }
  const auto all = [&](auto holds) { return std::ranges::all_of(boundaries, holds); };
  const auto conclude = [&](Finding finding) {
    return gauge.credit(std::move(finding).figures(boundaries[0].on.expected, boundaries[0].on.observed));
  };
  if (all([](const Boundary& each) { return each.on.error() == 0; })) {
    return conclude(pass("an overflow on the last event of a run adds nothing"));
  }
  const bool only_without_skid = all([](const Boundary& each) {
    const bool rewritten = each.past.error() == 1 && each.past.skid(each.period) == 1U;
    return each.before.error() == 0 && each.on.error() == 1 && (each.past.error() == 0 || rewritten);
  });
  // Where no interrupt ever skids, Xen looks like any fault that adds one, and only the hypervisor's name can tell.
  const bool never_skids = all([](const Boundary& each) { return each.past.error() != 0; });
  if (!only_without_skid || (never_skids && site.facts.hypervisor.kind != host::Hypervisor::xen)) {
    return conclude(skip("the count is wrong in another way: see overflow-count"));
  }
  return conclude(
      fail("xen-zero-counter",
           fmt::format("observed {} for {}: one too many whenever the interrupt does not skid, and only then",
                       boundaries[0].on.observed, boundaries[0].on.expected)));
}

Finding check_overflow_count(const Site& site) {
  Gauge gauge(site);
  std::vector<Trial> trials;
  for (size_t i = 0; i < site.repeats(6); ++i) {
    const uint64_t period = 20'000 + i;
    trials.push_back(gauge.run(probes::mixed, gauge.rounds_for(probes::mixed, period * 7 / 2), {period}));
  }
  if (!site.subject.minus) trials.push_back(run_boundary(gauge, 500).on);
  // The kernel stops a throttled counter on purpose.
  std::erase_if(trials, [](const Trial& trial) { return trial.overflows.throttles != 0; });
  if (trials.empty()) return gauge.credit(warn("throttled", "every run was throttled").unsure());
  const Trial worst = std::ranges::max(trials, {}, [](const Trial& trial) { return std::abs(trial.error()); });
  Finding finding = worst.error() == 0
                        ? pass(fmt::format("exact in all {} runs with overflows", trials.size()))
                        : fail("interrupt-miscount", fmt::format("wrong by {:+} after {} interrupts", worst.error(),
                                                                 worst.overflows.samples.size()));
  return gauge.credit(std::move(finding).figures(worst.expected, worst.observed));
}

// When it starts, rr sets a period of 1 or, from 5.9, of 32. It gives up if the kernel refuses.
Finding check_minimum_period(const Site& site) {
  constexpr uint64_t one = 1;
  const uint64_t needed = site.rr < events::RrRelease{5, 9} ? 1 : 32;
  const Gauge gauge(site);
  for (const uint64_t period : {1, 2, 31, 32, 127, 128}) {
    if (gauge.refusal(period) != 0) continue;
    const std::string evidence = fmt::format("the shortest period that opens is {}", period);
    if (period == 1) return pass(evidence).figures(one, period);
    if (period <= needed) return warn("minimum-period", evidence).figures(one, period);
    return fail("minimum-period", fmt::format("{}, and {} sets {}", evidence, site.rr_name(), needed))
        .figures(needed, period);
  }
  return fail("minimum-period", "no period up to 128 opens").figures(needed, "over 128");
}

Finding check_period_change(const Site& site) {
  constexpr uint64_t period = 10'000;
  Gauge gauge(site);
  const Setup setup{.period = period, .first_period = UINT32_MAX};
  const uint64_t samples =
      gauge.run(probes::taken, gauge.rounds_for(probes::taken, period * 5 / 2), setup).overflows.samples.size();
  // rr works round this only if a poll of a counter with no ring finds nothing. Later kernels answer with POLLHUP.
  const Status if_late = site.facts.kernel.at_least(3, 14) ? Status::fail : Status::warn;
  Finding finding = samples != 0
                        ? pass("a shorter period takes effect at once")
                        : Finding{if_late, "late-period", "no interrupt in 25,000 events, after a change to 10,000"};
  return gauge.credit(std::move(finding).figures("1 or more", samples));
}

// By default the kernel allows at least 100 interrupts in a timer tick. The probe's system calls let them in on a PMU
// whose interrupts wait for the kernel.
Finding check_throttling(const Site& site) {
  constexpr uint64_t burst = 48;
  Gauge gauge(site);
  const Trial trial =
      gauge.run(probes::system_calls, gauge.rounds_for(probes::system_calls, burst * safe_period), {safe_period});
  if (trial.overflows.throttles == 0) {
    return gauge.credit(pass(fmt::format("a burst of {} interrupts is not throttled", trial.overflows.samples.size())));
  }
  std::string evidence = fmt::format("the counter was throttled within a burst of {} interrupts", burst);
  if (const auto rate = site.facts.kernel.sysctl("perf_event_max_sample_rate")) {
    evidence += fmt::format("; kernel.perf_event_max_sample_rate is {}", *rate);
  }
  return gauge.credit(warn("throttled", evidence).figures(trial.expected, trial.observed));
}

Finding check_interrupt_migration(const Site& site) {
  if (!site.other_cpu()) return skip("no other CPU of this kind is allowed");
  if (site.group().id.vendor != "arm" && !site.thorough) return skip("known on Arm only; --thorough tries it");
  Gauge gauge(site);
  const uint64_t trials = site.repeats(4);
  const Setup setup{.period = safe_period, .surroundings = {.other_cpu = site.other_cpu()}};
  const uint64_t rounds = gauge.rounds_for(probes::migrations, safe_period * 5 / 4);
  uint64_t arrived = 0;
  for (uint64_t i = 0; i < trials; ++i) {
    arrived += gauge.run(probes::migrations, rounds, setup).overflows.samples.empty() ? 0 : 1;
  }
  const std::string evidence = fmt::format("{} of {} overflows interrupted a moving task", arrived, trials);
  return gauge.credit(
      (arrived == trials ? pass(evidence) : warn("migration-interrupt", evidence)).figures(trials, arrived));
}

Finding check_pebs_time(const Site& site) {
  constexpr uint64_t period = 100'003, samples = 24;
  if (site.group().id.vendor != "intel") return skip("it concerns Intel only");
  Subject precise = site.subject;
  precise.event.precise = 2;
  Gauge gauge(site, precise);
  if (const int error = gauge.refusal(period); error != 0) return skip("a precise event gives " + errno_name(error));
  const uint64_t start = site.machine.disturbances(false).cpu_time;
  const auto taken =
      gauge.run(probes::taken, gauge.rounds_for(probes::taken, period * samples), {period}).overflows.samples;
  const uint64_t even_gap = (site.machine.disturbances(false).cpu_time - start) / samples;
  if (taken.size() < samples / 2) return skip("too few precise samples arrived");
  std::vector<uint64_t> gaps;
  for (size_t i = 1; i < taken.size(); ++i) gaps.push_back(taken[i].time - taken[i - 1].time);
  std::ranges::sort(gaps);
  const uint64_t median = gaps[gaps.size() / 2];
  const std::string evidence = fmt::format("precise samples of a steady loop are {} ns apart, and {} ns is even",
                                           group_digits(median), group_digits(even_gap));
  return gauge.credit(
      (median >= even_gap / 10 ? pass(evidence) : warn("pebs-time", evidence)).figures(even_gap, median));
}

}  // namespace tally::checks
