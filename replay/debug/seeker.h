#pragma once

#include "replay/replayer/replay_session.h"

namespace tally::replay {

// Takes a replay to any moment. To go back is to return to a checkpoint and run forward again.
class Seeker {
 public:
  // The session stands at its start.
  Seeker(ReplaySession& session, const Timeline& timeline);

  Moment now();
  // Runs forward, and leaves checkpoints on the way.
  ReplayStop advance(Moment to, const Traps& traps = {});
  void seek(Moment to);
  // Returns the thread that is there.
  ReplayThread& seek(const Place& place);
  // Whatever has been done to the threads.
  void return_to_checkpoint_before(Moment moment, bool or_at);
  void keep_checkpoint();

 private:
  ReplaySession& session_;
  Replayer& replayer_;
  const Timeline& timeline_;
  std::map<Moment, Checkpoint> checkpoints_;
  uint64_t checkpoint_interval_;
};

}  // namespace tally::replay
