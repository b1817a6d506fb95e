// There is no tolerance anywhere in this file.

#include <algorithm>

#include "core/error.h"
#include "core/text.h"
#include "virt-checks/checks/checks.h"
#include "virt-checks/gauge.h"

namespace tally::checks {
namespace {

constexpr uint64_t long_run_events = 3'000'000;

class Series {
 public:
  Series(const Site& site, const Subject& subject) : gauge(site, subject), site_(site) {}
  explicit Series(const Site& site) : Series(site, site.subject) {}

  void add(const Probe& probe, uint64_t rounds, size_t repeats, const Setup& setup = {}) {
    for (size_t i = 0; i < site_.repeats(repeats); ++i) add_once(probe, rounds, setup);
  }
  void add_once(const Probe& probe, uint64_t rounds, const Setup& setup = {}) {
    const Trial& trial = trials.emplace_back(gauge.run(probe, rounds, setup));
    wrong += trial.error() != 0 || trial.crowded_out ? 1 : 0;
    if (trials.size() > 1 && std::abs(trial.error()) < std::abs(worst.error())) return;
    worst = trial;
    worst_rounds_ = rounds;
    worst_run_ = fmt::format("{} rounds of {}", group_digits(rounds), probe.what);
  }

  Finding judge(std::string quirk, Status if_wrong = Status::fail) const {
    if (std::ranges::any_of(trials, &Trial::crowded_out)) quirk = "contended";
    Finding finding = wrong == 0 ? pass(fmt::format("exact in {0} of {0} runs", trials.size()))
                                 : Finding{if_wrong, std::move(quirk),
                                           fmt::format("wrong in {} of {} runs, at worst by {:+} over {}", wrong,
                                                       trials.size(), worst.error(), worst_run_)};
    return gauge.credit(std::move(finding).figures(worst.expected, worst.observed));
  }

  // An error that each round makes alike is the same in a recording and in its replay.
  bool repeats_exactly() const {
    return worst.error() % static_cast<int64_t>(worst_rounds_) == 0 &&
           std::ranges::all_of(trials, [&](const Trial& trial) { return trial.error() == worst.error(); });
  }

  // On x86 the return from an interrupt, a fault or a system call retires in user mode, as an instruction and a taken
  // far branch. `most` is the excess that those could explain.
  bool gains_by_interrupts(int64_t most) const {
    using events::Portable;
    const Subject& subject = site_.subject;
    const bool exposed = subject.counts == Portable::instructions || subject.counts == Portable::branches ||
                         (subject.counts == Portable::taken_branches && !subject.minus);
    return exposed && site_.group().id.vendor != "arm" && worst.error() > 0 && worst.error() < most;
  }

  // Where a probe does nothing special, only the shape of the error can name the fault.
  const char* shape_of_error() const {
    constexpr int64_t carry = int64_t{1} << 31, burst = 1000;
    if (worst.error() != 0 && worst.error() % carry == 0) return "counter-wrap";
    if (worst.error() < 0) return "drops-events";
    if (gains_by_interrupts(burst)) return "interrupt-overcount";
    return worst.error() >= burst && site_.group().id.vendor == "intel" ? "smi-leak" : "overcount";
  }

  Gauge gauge;
  std::vector<Trial> trials;
  size_t wrong = 0;
  Trial worst;

 private:
  const Site& site_;
  std::string worst_run_;
  uint64_t worst_rounds_ = 1;
};

Finding check_plain_loop(const Site& site, const Probe& probe) {
  Series series(site);
  for (const uint64_t rounds : {1, 500, 20'000}) series.add(probe, rounds, 2);
  const bool always_far_off =
      series.trials.back().expected != 0 && std::ranges::all_of(series.trials, [](const Trial& trial) {
        const auto error = static_cast<uint64_t>(std::abs(trial.error()));
        return trial.expected < 100 || (error > trial.expected / 10 && error < trial.expected * 1000);
      });
  return series.judge(always_far_off ? "wrong-event" : series.shape_of_error());
}

Finding check_occasion(const Site& site, const Probe& probe, uint64_t rounds, const char* quirk,
                       const pmu::counters::Surroundings& surroundings = {}) {
  if (!probe.available()) return skip(fmt::format("this CPU has no {}", probe.what));
  Series series(site);
  series.add(probe, rounds, 2, {.surroundings = surroundings});
  return series.judge(quirk);
}

Finding check_entries_to_kernel(const Site& site, const Probe& probe, uint64_t rounds, const char* quirk) {
  Series series(site);
  series.add(probe, rounds, 2);
  return series.judge(series.gains_by_interrupts(static_cast<int64_t>(4 * rounds)) ? "interrupt-overcount" : quirk);
}

// CPUID traps to any hypervisor, and what that then does for the guest is not seen by the PMU.
const char* cpuid_quirk(const Site& site, const Trial& worst) {
  if (worst.error() >= 0 || !site.facts.hypervisor.present()) return "cpuid-miscount";
  return site.facts.hypervisor.kind == host::Hypervisor::vmware ? "vmware-clusters" : "kvm-emulation";
}

Finding check_generic_event(const Site& site, events::Portable counts) {
  Series series(site, generic_subject(counts, site.facts.cpu, site.group()));
  if (const int error = series.gauge.refusal(); error != 0) return skip("the event gives " + errno_name(error));
  series.add_once(probes::mixed, 500);
  if (series.worst.observed == 0) {
    return series.judge(counts == events::Portable::branches ? "no-branch-counter" : "dead-counter", Status::warn);
  }
  series.add(probes::mixed, 100'000, 1);
  series.add(probes::page_faults, 64, 1);
  series.add(probes::system_calls, 64, 1);
  if (series.wrong != 0) {
    return series.judge(series.worst.error() > 0 ? "interrupt-overcount" : "drops-events", Status::warn);
  }
  if (probes::cpuid.available()) series.add(probes::cpuid, 50, 1);
  if (series.wrong != 0) return series.judge(cpuid_quirk(site, series.worst), Status::warn);
  if (probes::x87.available()) series.add(probes::x87, 100, 1);
  return series.judge("x87-miscount", Status::warn);
}

// Where it can write only 32 bits, the kernel cuts a long period to 2^31 - 1 and gives no error. Its driver for AMD
// always writes 48.
std::optional<std::string> why_no_long_period(const Site& site) {
  constexpr uint64_t period = uint64_t{1} << 33;
  const auto opened = site.machine.open({.event = site.subject.event, .period = period, .direct = true});
  if (!opened.counter) return "the PMU takes no long period";
  if (site.group().id.vendor == "amd") return std::nullopt;
  const std::optional<uint64_t> countdown = opened.counter->countdown();
  if (!countdown) return "the kernel does not show where it starts the register";
  if (*countdown < period / 2) return "the kernel starts the register no more than 2^31 from its overflow";
  return std::nullopt;
}

}  // namespace

Finding check_mixed_branches(const Site& site) { return check_plain_loop(site, probes::mixed); }
Finding check_taken_branches(const Site& site) { return check_plain_loop(site, probes::taken); }
Finding check_not_taken_branches(const Site& site) { return check_plain_loop(site, probes::not_taken); }

Finding check_long_run(const Site& site) {
  Series series(site);
  const Probe& probe = series.gauge.or_mixed(&probes::not_taken);
  series.add(probe, series.gauge.rounds_for(probe, long_run_events), 3);
  return series.judge(series.shape_of_error());
}

Finding check_system_calls(const Site& site) {
  return check_entries_to_kernel(site, probes::system_calls, 500, "system-call-miscount");
}

Finding check_page_faults(const Site& site) {
  return check_entries_to_kernel(site, probes::page_faults, 128, "fault-miscount");
}
Finding check_signals(const Site& site) { return check_occasion(site, probes::signals, 100, "signal-miscount"); }
Finding check_context_switches(const Site& site) { return check_occasion(site, probes::sleeps, 8, "switch-miscount"); }

// The scheduler may let a short run finish undisturbed, so the runs grow until some have been preempted.
Finding check_load(const Site& site) {
  const uint64_t wanted = site.repeats(2);
  const uint64_t before = site.machine.disturbances(false).preemptions;
  uint64_t preemptions = 0;
  Series series(site);
  for (uint64_t run = 0; preemptions < wanted && run < site.repeats(8); ++run) {
    series.add_once(probes::mixed, uint64_t{200'000} << std::min<uint64_t>(run, 6), {.surroundings = {.rival = true}});
    preemptions = site.machine.disturbances(false).preemptions - before;
  }
  if (preemptions == 0 && series.wrong == 0) return skip("the scheduler never let another task preempt the probe");
  Finding finding = series.judge("load-miscount");
  finding.evidence += fmt::format(", with {} preemptions", preemptions);
  return finding;
}

Finding check_migration(const Site& site) {
  if (!site.other_cpu()) return skip("no other CPU of this kind is allowed");
  // rr keeps a program on one CPU.
  return check_occasion(site, probes::migrations, 6, "migration-miscount", {.other_cpu = site.other_cpu()})
      .sparing_rr();
}

Finding check_locked_instructions(const Site& site) {
  return check_occasion(site, probes::locked, 25'000, site.group().id.vendor == "amd" ? "speclockmap" : "lock-miscount",
                        {.contender = true, .other_cpu = site.other_cpu()});
}

Finding check_rep_instructions(const Site& site) { return check_occasion(site, probes::rep, 1000, "rep-miscount"); }

Finding check_cpuid(const Site& site) {
  if (!probes::cpuid.available()) return skip("it concerns x86 only");
  Series series(site);
  series.add(probes::cpuid, 50, 2);
  return series.judge(cpuid_quirk(site, series.worst)).sparing_rr(series.repeats_exactly());
}

Finding check_vector_instructions(const Site& site) {
  if (!probes::vector.available()) return skip("it concerns x86 only");
  Series series(site);
  series.add(probes::vector, 1000, 2);
  return series.judge("vector-miscount").sparing_rr(series.repeats_exactly());
}

Finding check_x87_instructions(const Site& site) { return check_occasion(site, probes::x87, 100, "x87-miscount"); }

// The kernel starts a register at minus the period. So a period just over a power of two takes the register past that
// power at once, where counting from 0 takes seconds.
Finding check_wrap(const Site& site) {
  Series series(site);
  const Probe& short_loop = series.gauge.or_mixed(&probes::taken);
  const std::optional<std::string> no_short_cut = why_no_long_period(site);
  if (!no_short_cut) {
    for (const unsigned bit : {31, 32}) series.add(short_loop, 2000, 1, {(uint64_t{1} << bit) + 500});
  }
  const bool last_of_its_kind = site.other_cpu().value_or(site.cpu) <= site.cpu;
  if (site.thorough && last_of_its_kind) {
    const Probe& dense_loop = series.gauge.or_mixed(&probes::not_taken);
    series.add_once(dense_loop, series.gauge.rounds_for(dense_loop, (uint64_t{1} << 32) + 1000));
  }
  if (series.trials.empty()) return skip(*no_short_cut + "; --thorough counts past 2^32 instead");
  return series.judge(std::abs(series.worst.error()) >= 1 << 30 ? "counter-wrap" : series.shape_of_error());
}

Finding check_instructions(const Site& site) { return check_generic_event(site, events::Portable::instructions); }
Finding check_branches(const Site& site) { return check_generic_event(site, events::Portable::branches); }

}  // namespace tally::checks
