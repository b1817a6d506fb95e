#include "replay/debug/stops.h"

#include <algorithm>

#include "replay/debug/agent_expression.h"
#include "replay/x86_64/gdb_target.h"

namespace tally::replay {

Traps StopRequests::as_traps(uint64_t space, std::function<bool()> is_interrupted) const {
  Traps traps{.space = space, .watches = watches, .is_interrupted = std::move(is_interrupted)};
  for (const auto& [address, conditions] : breakpoints) traps.breakpoints.insert(address);
  traps.condition = [this](ReplayThread& replayed) {
    const AgentTarget target{[&](size_t number) { return register_value(*replayed.thread, number); },
                             [&](Address address, std::span<uint8_t> bytes) {
                               return replayed.task().memory().read(address, bytes) == bytes.size();
                             }};
    const std::vector<std::string>& conditions = breakpoints.at(replayed.thread->registers().pc());
    // gdb evaluates the condition again at a stop, and so explains one that has no value.
    const auto may_hold = [&](const std::string& code) {
      return evaluate_agent_expression(as_bytes(code), target) != 0;
    };
    return conditions.empty() || std::ranges::any_of(conditions, may_hold);
  };
  if (calls) traps.catches_call = [this](long number) { return calls->empty() || calls->contains(number); };
  return traps;
}

DebugStop DebugStop::of(const ReplayStop& stop) {
  switch (stop.kind) {
    case ReplayStop::breakpoint: return {breakpoint, stop.thread};
    case ReplayStop::watchpoint: return {.kind = watchpoint, .thread = stop.thread, .watch = stop.watch};
    case ReplayStop::call_entry: return {.kind = call_entry, .thread = stop.thread, .call = stop.call};
    case ReplayStop::call_return: return {.kind = call_return, .thread = stop.thread, .call = stop.call};
    default: return {signal, stop.thread, SIGINT};
  }
}

}  // namespace tally::replay
