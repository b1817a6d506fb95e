#pragma once

#include "replay/replayer/replay_session.h"

namespace tally::replay {

// Moves through the life of one address space of a recording, in either direction. To go back is to return to a
// checkpoint and run forward again.
class Debugger {
 public:
  struct Stop {
    enum Kind : uint8_t { step, breakpoint, watchpoint, signal, beginning, end } kind = step;
    uint32_t thread = 0;
    int signal_number = SIGTRAP;
    Watch watch;
  };

  // The address space is that of the thread at `destination`. `output` is as in ReplayOptions.
  Debugger(Recording& recording, const Destination& destination, std::array<int, 2> output);

  Traps& traps() { return traps_; }
  const Stop& last_stop() const { return last_stop_; }
  // With a `stepper`, by one of its instructions. If it is `alone`, traps in other threads are passed over.
  void go_forward(std::optional<uint32_t> stepper, bool alone);
  void go_back(std::optional<uint32_t> stepper);

  std::vector<ReplayThread*> threads();
  ReplayThread& current_thread() { return *replayer_.find(last_stop_.thread); }
  const ReplayAddressSpace& space() { return replayer_.state().spaces.at(traps_.space); }
  FileStore& files() { return replayer_.files(); }
  std::string describe_now();

 private:
  Moment now();
  ReplayStop advance(Moment to, const Traps& traps);
  void seek(Moment to);
  void return_to(Moment checkpoint);
  void keep_checkpoint();
  std::optional<ReplayStop> last_trap(Moment from, Moment until);
  void step_back(uint32_t thread);
  void report(Stop stop);
  void report(const ReplayStop& stop);

  Recording& recording_;
  Timeline timeline_;
  ReplaySession session_;
  Replayer& replayer_;
  std::map<Moment, Checkpoint> checkpoints_;
  uint64_t checkpoint_interval_;
  Traps traps_;
  Moment beginning_;
  Moment end_;
  std::set<uint64_t> faults_;  // events
  Stop last_stop_;
};

}  // namespace tally::replay
