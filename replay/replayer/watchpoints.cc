#include "replay/replayer/watchpoints.h"

#include "pmu/inline_events.h"
#include "replay/guest/signals.h"

namespace tally::replay {

bool can_watch(std::span<const Watch> watches) { return watches.size() <= pmu::WatchedRange::most_in_thread; }

void watch_memory(ReplayThread& replayed, const std::vector<Watch>& watches) {
  if (replayed.watches == watches) return;
  replayed.watches = watches;
  const bool fits = watches_fit(watches);
  set_watches(replayed.task().tid(), fits ? watches : std::span<const Watch>());
  std::vector<pmu::WatchedRange> ranges;
  for (uint32_t id = 0; !fits && id < watches.size(); ++id)
    ranges.push_back({.range = watches[id].range, .id = id, .reads_too = watches[id].reads_too, .stops = true});
  replayed.thread->inline_events()->watch(*replayed.thread, ranges);
}

bool is_watch_trap(const ReplayThread& replayed, const ThreadEvent& stop) {
  return stop.info.si_signo == SIGTRAP && stop.info.si_code == TRAP_HWBKPT && !replayed.watches.empty();
}

std::optional<WatchHit> take_watch_hit(ReplayThread& replayed, const ThreadEvent& stop) {
  if (replayed.watches.empty()) return std::nullopt;
  if (is_watch_trap(replayed, stop)) {
    const Watch& watch = watch_that_hit(replayed.task().tid(), replayed.watches);
    return WatchHit{watch, is_amid_watched_string(replayed.task(), watch)};
  }
  const std::vector<uint32_t> ids = replayed.thread->supervisor().take_watch_hits(*replayed.thread);
  if (ids.empty()) return std::nullopt;
  // Only a fault takes a thread out of a string instruction that is checked in line.
  return WatchHit{replayed.watches.at(ids.front()), stop.kind == ThreadEvent::signal && is_fault(stop.info)};
}

}  // namespace tally::replay
