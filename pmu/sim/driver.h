// What Linux's PMU drivers, the hypervisor and the CPU make of an event on a simulated machine.
#pragma once

#include "core/host/facts.h"
#include "pmu/sim/scenarios.h"

namespace tally::pmu::sim {

// What an event counts.
enum class Signal {
  nothing,
  cycles,
  instructions,
  branches,
  conditional_branches,
  taken_conditional_branches,
  taken_branches,
  taken_transfers,  // far ones too
  far_transfers,
  calls,
  returns,
  speculated_locks,
};

struct DecodedEvent {
  int error_number = 0;  // of perf_event_open
  Signal signal = Signal::nothing;
  bool is_tick = false;
};

class PmuDriver {
 public:
  // `model` outlives this.
  PmuDriver(const Model& model, const host::Source& source);

  // For an event that follows its thread, while that is on `cpu`.
  DecodedEvent decode(const events::Encoding& event, int cpu) const;
  // The errno of perf_event_open for an event that is bound to `cpu`, or with -1 to none.
  int refusal(const events::Encoding& event, int cpu) const;
  size_t counters_on(int cpu) const;
  const host::Cpu& cpu() const { return facts_.cpu; }

 private:
  const host::Pmu* pmu_for(const events::Encoding& event, int cpu) const;
  DecodedEvent decode_generic(uint64_t config, const host::CpuId& id) const;
  DecodedEvent decode_raw(uint64_t config, const host::CpuId& id) const;

  const Model& model_;
  host::Facts facts_;
};

}  // namespace tally::pmu::sim
