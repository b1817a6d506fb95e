// Watchpoints in a replayed thread. The debug registers hold them if they can, since that costs nothing. Otherwise the
// translator checks each access in line.
#pragma once

#include <optional>
#include <span>

#include "replay/replayer/replay_state.h"

namespace tally::replay {

struct WatchHit {
  Watch watch;
  bool is_under_way = false;  // the instruction is a string instruction that has yet to finish
};

bool can_watch(std::span<const Watch> watches);
void watch_memory(ReplayThread& replayed, const std::vector<Watch>& watches);

// Whether this is the signal of a debug register, and so no fault of the program's.
bool is_watch_trap(const ReplayThread& replayed, const ThreadEvent& stop);
// To be asked at every stop. If one instruction has touched several, it names one of them.
std::optional<WatchHit> take_watch_hit(ReplayThread& replayed, const ThreadEvent& stop);

}  // namespace tally::replay
