// Loops in assembly whose counts are known. Each declares what one round does, beside its code, and a test confirms
// the declaration by single-stepping.
#pragma once

#include "events/event.h"
#include "pmu/counters/program.h"

namespace tally::checks {

struct Probe {
  std::string_view name;
  std::string_view what;  // to follow "counted over"
  const uint64_t* declaration;
  bool needs_pages = false;

  // Some are for one architecture only.
  bool available() const;
  pmu::counters::Program program(uint64_t rounds) const;
  uint64_t per_round(events::Portable event) const;
  // Everything after the `start` call, up to and including the `stop` call.
  uint64_t expected(events::Portable event, uint64_t rounds) const;
};

namespace probes {
extern const Probe taken, not_taken, mixed, system_calls, page_faults, signals, sleeps, migrations, locked, rep, cpuid,
    vector, x87;
}

std::span<const Probe* const> all_probes();

}  // namespace tally::checks
