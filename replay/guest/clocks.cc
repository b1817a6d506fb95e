#include "replay/guest/clocks.h"

#include "core/clock.h"
#include "replay/guest/wakeup_timer.h"

namespace tally::replay {

size_t Clocks::add(pmu::translate::MachineOptions& options, events::Portable event, bool has_deadlines) {
  options.lazy_clocks = true;
  return clocks_.emplace_back(event, options.add_clock(event, has_deadlines)).second;
}

pmu::SoftwareCounts Clocks::read(GuestThread& thread) {
  // Starting them means translating everything again, and slower code from then on.
  constexpr uint64_t price_of_starting = 500 * one_millisecond;
  Machine& machine = thread.machine();
  pmu::SoftwareCounts counts;
  if (thread.has_clocks()) {
    for (const auto& [event, clock] : clocks_) counts[event] = machine.clock(thread, clock);
    return counts;
  }
  const uint64_t start = monotonic_now();
  counts = machine.counts(thread);
  const uint64_t end = monotonic_now();
  Expense& expense = expenses_.try_emplace(thread.number(), Expense{start}).first->second;
  expense.spent += end - start;
  if (expense.spent > price_of_starting + (end - expense.since) / 3) {
    expenses_.erase(thread.number());
    machine.start_clocks(thread);
  }
  return counts;
}

void ReplayClocks::prepare(pmu::translate::MachineOptions& options, bool stops_at_ticks) {
  options.style.traps_varying = true;
  options.style.pairs_calls = false;
  options.style.refuses_legacy_calls = true;
  options.all_syscalls = true;
  instructions = add(options, events::Portable::instructions);
  ticks = add(options, events::Portable::cond_branches, stops_at_ticks);
}

}  // namespace tally::replay
