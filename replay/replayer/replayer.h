// Runs a recording again, one event at a time: takes the event's thread there, checks it against the recording, and has
// the EventApplier do what the kernel did. On the way it stops at goals, breakpoints and watchpoints.
#pragma once

#include <set>

#include "replay/guest/wakeup_timer.h"
#include "replay/replayer/checkpoint.h"
#include "replay/replayer/event_applier.h"
#include "replay/replayer/ticks.h"

namespace tally::replay {

struct ReplayOptions {
  std::array<int, 2> output = {-1, -1};  // where the program's standard output and error go, if anywhere
  std::string simulation;                // the scenario that supplies ticks
  bool stops_at_ticks = false;
  bool stops_often = false;  // so clocks should run from the start
  bool hashes_paths = false;
};

// Where to stop: when a thread stands at a count, or has died.
struct Goal {
  std::optional<uint64_t> event = UINT64_MAX;  // if set, on the way to this event and at the latest just after it
  uint32_t thread = 0;
  uint64_t count = UINT64_MAX;
  bool in_ticks = false;  // before the branch that would pass `count`
};

// Other reasons to stop, in one address space.
struct Traps {
  uint64_t space = 0;
  std::set<Address> breakpoints;
  std::vector<Watch> watches;
  std::optional<Moment> passed;          // no breakpoint stops this moment
  std::function<bool()> is_interrupted;  // asked now and then
};

struct ReplayStop {
  enum Kind : uint8_t { goal, breakpoint, watchpoint, interrupted, end } kind = goal;
  uint32_t thread = 0;
  Moment cause;  // where the breakpoint is, or just before the watched access
  Watch watch;
};

class Replayer {
 public:
  Replayer(Recording& recording, ReplayOptions options);

  void prepare(pmu::translate::SupervisorOptions& options, process::Command& command);
  // After the launch. The program then stands before its first instruction.
  void start(Supervisor& supervisor);
  // Throws if the program departs from the recording. Afterwards no thread is inside a system call.
  ReplayStop run(const Goal& goal = {}, const Traps& traps = {});

  const ReplayState& state() const { return state_; }
  Moment now();
  // Null if it is not alive.
  ReplayThread* find(uint32_t thread);
  FileStore& files() { return files_; }

  // Nothing if this moment cannot be kept, or not at a fair price.
  std::optional<Checkpoint> save() { return save_checkpoint(state_, files_, *control_); }
  void restore(const Checkpoint& checkpoint);
  void discard(const Checkpoint& checkpoint) { discard_checkpoint(checkpoint, *control_); }

 private:
  std::optional<ReplayStop> advance(const Goal& goal);
  ReplayThread& thread_of(const RecordedEvent& event);
  bool has_reached(const Goal& goal);
  bool is_at_breakpoint(const ReplayThread& replayed);
  TickSource::Approach approach(const ReplayThread& replayed, const RecordedEvent& event);
  void set_traps(ReplayThread& replayed);
  std::optional<ReplayStop> on_stop(ReplayThread& replayed, const RecordedEvent& event, const ThreadEvent& stop,
                                    const Goal& goal);
  void on_watch(ReplayThread& replayed);
  void check(ReplayThread& replayed, const RecordedEvent& event, bool with_registers);
  [[noreturn]] void diverge(ReplayThread& replayed, const RecordedEvent& event, std::string_view found);
  void apply(ReplayThread& replayed, const RecordedEvent& event);
  void repeat_output(ReplayThread& replayed, const RecordedEvent& event);

  Recording& recording_;
  ReplayOptions options_;
  FileStore files_;
  ReplayState state_;
  ReplayClocks clocks_;
  std::unique_ptr<TickSource> ticks_;
  std::optional<ThreadControl> control_;  // these two from start() on
  std::optional<EventApplier> applier_;
  WakeupTimer wakeups_;
  uint64_t first_new_event_ = 0;  // the output of those before it has been written once

  // Of the current run().
  const Traps* traps_ = nullptr;
  std::optional<ReplayStop> pending_;  // a watchpoint, to be reported once the instruction has completed
  std::set<Address> probes_;
};

}  // namespace tally::replay
