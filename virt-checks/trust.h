// How `tally` decides whether to believe this machine's counters.
#pragma once

#include "pmu/engine.h"
#include "virt-checks/result.h"

namespace tally::checks {

// A pmu::HardwareJudge that runs pmucheck's probes, once for each boot. An event that passes every counting check is
// exact. One that is a little off, or that no probe has a count for, is unverified. One that is dead, or counts
// something else, is not offered at all.
pmu::Offer judge_hardware(const events::Event& event);
// That judgement, given an examination of the event.
pmu::Offer offer_after(const Result& result);

// Nothing if ticks count exactly and interrupt in time, so that they can drive a replay. Otherwise the first thing that
// is wrong. It examines the real PMU or, given its name, a scenario of pmu/sim.
std::optional<std::string> why_ticks_are_unfit(std::string_view simulation = {});

}  // namespace tally::checks
