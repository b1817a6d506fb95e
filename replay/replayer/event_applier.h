#pragma once

#include "replay/replayer/file_store.h"
#include "replay/replayer/thread_control.h"

namespace tally::replay {

// Does to a thread that has reached an event what the kernel did to the recorded one.
class EventApplier {
 public:
  EventApplier(Recording& recording, ReplayState& state, FileStore& files, ThreadControl& control)
      : recording_(recording), state_(state), files_(files), control_(control) {}

  // The event is the state's next, and is over afterwards. The thread may then be gone.
  void apply(ReplayThread& replayed, const RecordedEvent& event);
  // For an exec event, once the program is in place.
  void begin_program(ReplayThread& replayed, const RecordedEvent& event);

 private:
  void apply_call(ReplayThread& replayed, const RecordedEvent& event);
  void repeat_call(ReplayThread& replayed, const Call& call, const RecordedEvent& event);
  void apply_exec(ReplayThread& replayed, const RecordedEvent& event);
  void apply_spawn(ReplayThread& parent, const RecordedEvent& event);
  void apply_exit(ReplayThread& replayed, const RecordedEvent& event);
  void apply_handler(ReplayThread& replayed, const RecordedEvent& event);
  void apply_death(ReplayThread& replayed, const RecordedEvent& event);
  void apply_updates(const RecordedEvent& event);
  void write_foreign_memory(const RecordedEvent& event);
  void prepare_end(Pid pid);
  void clear_tid(const ReplayThread& replayed);

  Recording& recording_;
  ReplayState& state_;
  FileStore& files_;
  ThreadControl& control_;
};

}  // namespace tally::replay
