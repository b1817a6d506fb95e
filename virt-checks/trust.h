// How `tally` decides whether to believe this machine's counters.
#pragma once

#include "pmu/counters/machine.h"
#include "pmu/engine.h"
#include "virt-checks/result.h"

namespace tally::checks {

// A pmu::HardwareJudge that runs pmucheck's probes, once for each boot. An event that passes every counting check is
// exact, unless the host has a fault that is too rare for a probe to meet. One that is a little off, or that no probe
// has a count for, is unverified. One that is dead, or counts something else, is not offered at all.
pmu::Offer judge_hardware(const events::Event& event);
// The same for any machine that cannot hang, such as a simulated one, with nothing kept.
pmu::Offer judge_event(pmu::counters::Machine& machine, const events::Event& event);
// What an examination of the event says of that.
pmu::Offer offer_after(const Result& result);

// Nothing if ticks count exactly and interrupt in time, so that they can drive a replay. Otherwise the first thing that
// is wrong. It examines the real PMU or, given its name, a scenario of pmu/sim.
std::optional<std::string> why_ticks_are_unfit(std::string_view simulation = {});

}  // namespace tally::checks
