#pragma once

#include "replay/replayer/place.h"

namespace tally::replay {

// A Replayer with a Supervisor of its own, for the commands that measure nothing. Only one can exist at a time.
class ReplaySession {
 public:
  ReplaySession(Recording& recording, const Timeline& timeline, ReplayOptions options);

  Replayer& replayer() { return replayer_; }
  // Forwards only. Returns the thread that is there.
  ReplayThread& go_to(const Place& place);
  // Returns the thread, unless it has died.
  ReplayThread* step(uint32_t thread);

 private:
  Recording& recording_;
  const Timeline& timeline_;
  Replayer replayer_;
  pmu::Observer nobody_;
  std::optional<Supervisor> supervisor_;
};

// Of all threads.
uint64_t ticks_so_far(const ReplayState& state, const Timeline& timeline);
// "Tick 1200, before event 14 (system call read), in thread 4711 (sort)"
std::string describe_moment(Replayer& replayer, Recording& recording, const Timeline& timeline,
                            const ReplayThread& replayed);
// The function, file and line at a thread's pc, and the text of that line if the file is at hand.
std::string describe_source(pmu::Thread& thread);

}  // namespace tally::replay
