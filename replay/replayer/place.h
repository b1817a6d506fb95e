// From what the user asks for to where a replay must go.
#pragma once

#include "replay/replayer/timeline.h"
#include "replay/replaying.h"

namespace tally::replay {

struct Place {
  Goal goal;
  Moment earliest;               // the place itself, unless only running shows where that is
  std::optional<uint64_t> tick;  // if set, the place is one instruction past the goal
  uint32_t thread = 0;           // to look at
  std::optional<Pid> process;    // if that thread is another's, look at one of this
};

Place place_at(const Timeline& timeline, Moment moment, uint32_t thread);
// Throws if the recording has no such moment, or the process is not alive then.
Place find_place(Recording& recording, const Timeline& timeline, const Destination& destination);

}  // namespace tally::replay
