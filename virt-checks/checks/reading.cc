#include <algorithm>

#include "core/error.h"
#include "virt-checks/checks/checks.h"
#include "virt-checks/gauge.h"

namespace tally::checks {
namespace {

using pmu::counters::Counter;
using pmu::counters::Reading;
using CounterGroup = std::vector<std::unique_ptr<Counter>>;

constexpr uint64_t reading_rounds = 10'000;
constexpr const char* two_events = "ticks are the difference of two events on this CPU";

// As many copies of the subject as will open and count, up to `size`. `owner` is the machine or a tracee.
template <typename Owner>
CounterGroup open_group(const Site& site, Owner& owner, uint64_t size) {
  const Subject& subject = site.subject;
  size = std::min(size, usable_counters(site).value_or(size));
  CounterGroup group;
  group.push_back(must_open(owner.open({.event = subject.event, .leads = true}), subject));
  while (group.size() < size) {
    pmu::counters::Opened member = owner.open({.event = subject.event, .leader = group[0].get()});
    if (!member.counter) break;
    group.push_back(std::move(member.counter));
  }
  return group;
}

// Reads a group at once and member by member. rr does only the latter.
Finding judge_group(const CounterGroup& group, uint64_t expected, std::string_view when) {
  std::vector<Reading> readings = group[0]->read_group();
  if (readings.empty()) return skip(fmt::format("a group of {} finds no place on the PMU", group.size()));
  if (readings.size() != group.size()) {
    return fail("group-read", fmt::format("members are missing {}", when))
        .figures(group.size(), readings.size())
        .sparing_rr();
  }
  for (const auto& member : group) readings.push_back(member->read().value_or(Reading{}));
  const bool right_alone = std::ranges::all_of(std::span(readings).subspan(group.size()),
                                               [&](const Reading& each) { return each.value == expected; });
  for (size_t i = 0; i < readings.size(); ++i) {
    if (readings[i].value == expected && readings[i].time_running != 0) continue;
    return fail("group-read", fmt::format("member {} of {}, read {} {}, has {}", i % group.size() + 1, group.size(),
                                          i < group.size() ? "with its group" : "alone", when,
                                          readings[i].value == expected ? "no running time" : "the wrong count"))
        .figures(expected, readings[i].value)
        .sparing_rr(right_alone);
  }
  return pass(fmt::format("{} members are exact {}, read together and alone", group.size(), when))
      .figures(expected, expected);
}

}  // namespace

Finding check_groups(const Site& site) {
  if (site.subject.minus) return skip(two_events);
  Gauge gauge(site);
  const uint64_t expected = gauge.expected(probes::mixed, reading_rounds);
  const CounterGroup group = open_group(site, site.machine, 2);
  if (group.size() == 1) return skip("there is no room for a group of two");
  site.machine.run(probes::mixed.program(reading_rounds), {});
  gauge.note_events(expected);
  return gauge.credit(judge_group(group, expected, "after a run"));
}

Finding check_other_task(const Site& site) {
  if (site.subject.minus) return skip(two_events);
  if (site.machine.attempt(pmu::counters::Ability::trace) != 0) return skip("it needs ptrace");
  Gauge gauge(site);
  const uint64_t expected = gauge.expected(probes::mixed, reading_rounds);
  const auto tracee = site.machine.spawn(probes::mixed.program(reading_rounds));
  const CounterGroup group = open_group(site, *tracee, 3);
  tracee->run_to_interrupt();
  gauge.note_events(expected);
  Finding finding = judge_group(group, expected, "while their task is stopped");
  tracee->exit();
  // rr reads at the stop before the exit.
  if (finding.status == Status::pass)
    finding = judge_group(group, expected, "after their task has exited").sparing_rr();
  return gauge.credit(std::move(finding));
}

// The code around the two reads is compiled, and its count unknown. It cancels out between runs of two lengths.
Finding check_direct_read(const Site& site) {
  constexpr uint64_t few = 1000, many = 101'000;
  if (site.subject.minus) return skip(two_events);
  Gauge gauge(site);
  const uint64_t by_read = gauge.run(probes::taken, many).observed - gauge.run(probes::taken, few).observed;
  const auto opened = site.machine.open({.event = site.subject.event, .direct = true});
  const auto count = [&](uint64_t rounds) {
    return opened.counter ? opened.counter->count_directly(probes::taken.program(rounds)) : std::nullopt;
  };
  const auto first = count(few);
  const auto second = count(many);
  if (!first || !second) return skip("the kernel does not let user mode read the register");
  const uint64_t direct = *second - *first;
  Finding finding = direct == by_read ? pass("the register and read() agree")
                                      : warn("direct-read", "the register and read() disagree on the same loop");
  return gauge.credit(std::move(finding).figures(by_read, direct));
}

Finding check_in_txcp(const Site& site) {
  constexpr uint64_t in_txcp = uint64_t{1} << 33, rounds = 500;
  const auto& features = site.facts.cpu.features;
  if (!features.contains("rtm") && !features.contains("hle")) return skip("this CPU has no transactions");
  if (site.subject.counts != events::Portable::cond_branches) return skip("it concerns ticks only");
  events::Encoding event = site.subject.event;
  event.config |= in_txcp;
  const auto opened = site.machine.open({event});
  if (!opened.counter) return skip("IN_TXCP gives " + errno_name(opened.error_number));
  // The fault shows when a counter that has run is enabled again.
  site.machine.run(probes::taken.program(rounds), {});
  site.machine.run(probes::taken.program(rounds), {});
  const uint64_t observed = opened.counter->read().value_or(Reading{}).value;
  if (observed == 0) return skip("IN_TXCP does not count here, and rr does without it");
  Finding finding = observed >= 2 * rounds ? pass("it keeps up after being enabled again")
                                           : warn("in-txcp", "it fell behind after being enabled again");
  return std::move(finding).figures(2 * rounds, observed);
}

// rr's own test. A hypervisor that hides the event makes it pass, so locked-instructions measures the effect as well.
Finding check_speclockmap(const Site& site) {
  constexpr uint64_t speculated_lock_commits = 0x510825, none = 0;
  if (!site.has_trait("speclockmap") || !probes::locked.available()) return skip("it concerns AMD Zen only");
  const auto opened = site.machine.open({events::raw_encoding(speculated_lock_commits, site.group().pmu)});
  if (!opened.counter) return skip("its event gives " + errno_name(opened.error_number));
  site.machine.run(probes::locked.program(100), {});
  const std::optional<Reading> reading = opened.counter->read();
  if (!reading) return warn("contended", "its event found no place on the PMU").unsure();
  const uint64_t commits = reading->value;
  Finding finding = commits == 0 ? pass("the CPU reports no speculation past 100 locked additions")
                                 : fail("speclockmap", "the CPU reports speculation past locked additions");
  return std::move(finding).figures(none, commits);
}

}  // namespace tally::checks
