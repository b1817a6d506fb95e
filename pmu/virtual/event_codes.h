// What each generic and raw hardware event counts, in terms of the translate engine's events.
#pragma once

#include <linux/perf_event.h>

#include <span>

#include "core/host/cpu.h"
#include "events/event.h"
#include "pmu/sim/scenarios.h"

namespace tally::pmu::vpmu {

struct Formula {
  // The event is the sum of `added` less the sum of `subtracted`, and 0 if there are none. A difference never advances
  // faster than the first of `added`.
  std::vector<events::Portable> added;
  std::vector<events::Portable> subtracted;
  bool is_tick = false;          // the event that rr uses as its clock
  bool is_checkpointed = false;  // it leaves out aborted transactions
  bool is_speculative = false;   // a real CPU counts it for instructions that never retire, too

  bool is_just(events::Portable event) const { return added == std::vector{event} && subtracted.empty(); }
  // The events whose clocks serve for its overflows: it never advances faster than their sum.
  std::span<const events::Portable> pace() const {
    return std::span(added).first(subtracted.empty() ? added.size() : 1);
  }
};

// Whether it asks for the PMU of the CPU's cores.
bool is_hardware_event(const perf_event_attr& attr);
bool asks_for_cycles(const perf_event_attr& attr);
// Nothing for an event that the translate engine cannot count.
std::optional<Formula> formula_for(const perf_event_attr& attr, const host::CpuId& cpu, const sim::Model& model);
// The nearest that the models of caches and branch prediction have, for an event that cannot be counted.
std::optional<Formula> modelled_formula_for(const perf_event_attr& attr, const host::CpuId& cpu);
// "cycles", "the raw event 0x412e" and the like.
std::string name_of_event(const perf_event_attr& attr);

// For the `events` folder in sysfs: each name, and its terms.
std::vector<std::pair<std::string, std::string>> named_events(const host::CpuId& cpu);

}  // namespace tally::pmu::vpmu
