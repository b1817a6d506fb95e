// What a replay does to reach a moment of the recording: ask for an interrupt a little before it, then single-step
// until the counter shows the right tick. The probe's own register says whether that is the right place.

#include "core/error.h"
#include "core/text.h"
#include "virt-checks/checks/checks.h"
#include "virt-checks/gauge.h"

namespace tally::checks {
namespace {

constexpr uint64_t rounds_after_target = 50'000;

struct Arrival {
  bool overshot = false;
  uint64_t count = 0;
  uint64_t steps = 0;
  uint64_t rounds_left = 0;
};

Arrival approach(const Site& site, uint64_t rounds, uint64_t target, uint64_t lead) {
  const Subject& subject = site.subject;
  const auto tracee = site.machine.spawn(probes::taken.program(rounds + rounds_after_target));
  const auto counter = must_open(tracee->open({subject.event, target - lead}), subject);
  const auto minus = subject.minus ? must_open(tracee->open({*subject.minus}), subject) : nullptr;
  const auto value_of = [](pmu::counters::Counter* each) {
    return each != nullptr ? each->read().value_or(pmu::counters::Reading{}).value : 0;
  };
  const auto now = [&] { return value_of(counter.get()) - value_of(minus.get()); };

  Arrival arrival;
  const bool interrupted = tracee->run_to_interrupt();
  arrival.count = now();
  // An interrupt that lands on the target's own tick may be some instructions past it.
  arrival.overshot = !interrupted || arrival.count >= target;
  if (arrival.overshot) return arrival;
  const uint64_t most_steps = 4 * (target - arrival.count);
  for (; arrival.count < target && arrival.steps < most_steps && tracee->step(); ++arrival.steps) arrival.count = now();
  arrival.rounds_left = tracee->rounds_left();
  return arrival;
}

}  // namespace

Finding check_rehearsal(const Site& site) {
  if (site.machine.attempt(pmu::counters::Ability::trace) != 0) return skip("it needs ptrace");
  Gauge gauge(site);
  const uint64_t margin = site.skid_margin() + 32;
  const size_t targets = site.repeats(1);
  uint64_t steps = 0;
  for (size_t i = 0; i < targets; ++i) {
    const uint64_t rounds = 4 * margin + 777 * (i + 1);
    const uint64_t target = rounds * probes::taken.per_round(site.subject.counts);
    // Steps are slow, and most interrupts need far less than the whole margin.
    Arrival arrival{.overshot = true};
    for (uint64_t lead = 0; arrival.overshot && lead < margin;) {
      lead = std::min(margin, std::max<uint64_t>(100, 4 * lead));
      arrival = approach(site, rounds, target, lead);
    }
    // How often a Zen is late is for `skid` to judge.
    for (int retries = site.has_trait("rare-skid") ? 4 : 0; arrival.overshot && retries > 0; --retries) {
      arrival = approach(site, rounds, target, margin);
    }
    gauge.note_events(arrival.count);
    steps += arrival.steps;
    if (arrival.overshot) {
      return gauge.credit(fail("large-skid", fmt::format("an interrupt set {} early came after the target", margin))
                              .figures(target, arrival.count));
    }
    if (arrival.count != target || arrival.rounds_left != rounds_after_target) {
      return gauge.credit(
          fail("step-miscount", fmt::format("after {} steps towards tick {} the counter reads {}, and the loop's "
                                            "register must match",
                                            arrival.steps, group_digits(target), group_digits(arrival.count)))
              .figures(rounds_after_target, arrival.rounds_left));
    }
  }
  Finding finding =
      gauge.credit(pass(fmt::format("an early interrupt and {} steps reach the right registers", steps / targets))
                       .figures(rounds_after_target, rounds_after_target));
  finding.interrupts = targets;
  return finding;
}

}  // namespace tally::checks
