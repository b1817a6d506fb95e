#include "replay/guest/clocks.h"

#include "core/clock.h"
#include "pmu/translate/code/thread_area.h"
#include "replay/guest/time.h"

namespace tally::replay {

size_t Clocks::add(pmu::translate::SupervisorOptions& options, events::Portable event, bool has_deadlines) {
  options.lazy_clocks = true;
  return clocks_.emplace_back(event, options.add_clock(event, has_deadlines)).second;
}

pmu::SoftwareCounts Clocks::read(GuestThread& thread) {
  // Starting them means translating everything again, and slower code from then on.
  constexpr uint64_t price_of_starting = 200 * one_millisecond;
  Supervisor& supervisor = thread.supervisor();
  pmu::SoftwareCounts counts;
  if (thread.has_clocks()) {
    for (const auto& [event, clock] : clocks_) counts[event] = supervisor.clock(thread, clock);
    return counts;
  }
  const uint64_t start = monotonic_now();
  counts = supervisor.counts(thread);
  const uint64_t end = monotonic_now();
  Expense& expense = expenses_.try_emplace(thread.number(), Expense{start}).first->second;
  expense.spent += end - start;
  if (expense.spent > price_of_starting + (end - expense.since) / 3) {
    expenses_.erase(thread.number());
    supervisor.start_clocks(thread);
  }
  return counts;
}

std::pair<Address, uint64_t> Clocks::countdown_of(GuestThread& thread, size_t clock) {
  const pmu::translate::ThreadArea& area = thread.area();
  return {area.range().begin + pmu::translate::clock_slot(clock), area.clock(clock)};
}

void ReplayClocks::prepare(pmu::translate::SupervisorOptions& options, bool stops_at_ticks) {
  options.codegen.traps_varying = true;
  options.codegen.scrubs_stack = true;
  options.codegen.refuses_legacy_calls = true;
  options.codegen.hooks_syscalls = true;
  options.all_syscalls = true;
  options.runs_one_thread = true;
  instructions = add(options, events::Portable::instructions);
  ticks = add(options, events::Portable::cond_branches, stops_at_ticks);
}

}  // namespace tally::replay
