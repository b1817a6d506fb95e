// Runs a recording again, one event at a time: takes the event's thread there, checks it against the recording, and has
// the EventApplier do what the kernel did. On the way it stops at goals, breakpoints and watchpoints.
#pragma once

#include <set>

#include "replay/buffer/call_feed.h"
#include "replay/guest/wakeup_timer.h"
#include "replay/replayer/checkpoint.h"
#include "replay/replayer/event_applier.h"
#include "replay/replayer/line_marker.h"
#include "replay/replayer/ticks.h"

namespace tally::replay {

struct ReplayOptions {
  std::array<int, 2> output = {-1, -1};  // where the program's standard output and error go, if anywhere
  std::string simulation;                // the scenario that supplies ticks
  bool runs_straight = false;            // to the end, with no traps, so it can go without stops at calls
  bool stops_at_ticks = false;
  bool stops_often = false;  // so clocks should run from the start
  bool hashes_paths = false;
  bool marks_output = false;  // each line of the output starts with the number of the event that wrote it
  // Called when a thread has reached an event, which has yet to take effect.
  std::function<void(ReplayThread&, const RecordedEvent&)> on_event;
};

// Where to stop: when a thread stands at a count, or has died.
struct Goal {
  std::optional<uint64_t> event = UINT64_MAX;  // if set, on the way to this event and at the latest just after it
  uint32_t thread = 0;
  uint64_t count = UINT64_MAX;
  bool in_ticks = false;               // before the branch that would pass `count`
  uint64_t call = EventPlace::itself;  // or just before this one of the calls that lead up to `event`
};

// Other reasons to stop, in one address space.
struct Traps {
  uint64_t space = 0;
  std::set<Address> breakpoints;
  std::vector<Watch> watches;
  std::function<bool(ReplayThread&)> condition;  // if set, a thread at a breakpoint stops only if this is true
  std::function<bool(long)> catches_call;        // whether to stop before and after the system call of this number
  std::optional<Moment> passed;                  // no breakpoint or system call stops this moment
  std::function<bool()> is_interrupted;          // asked now and then

  bool breaks(ReplayThread& replayed) const {
    return breakpoints.contains(replayed.thread->registers().pc()) && (!condition || condition(replayed));
  }
};

struct ReplayStop {
  enum Kind : uint8_t { goal, breakpoint, watchpoint, call_entry, call_return, interrupted, end } kind = goal;
  uint32_t thread = 0;
  Moment cause;  // where it has stopped or, for a watchpoint, just before the access
  Watch watch;
  long call = 0;  // the number of the system call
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
  EventPlace next_place() const { return {state_.next_event, state_.next_call}; }
  // The number by which users know the event that comes next.
  uint64_t event_number() const { return recording_.numbers().number_of(next_place()); }
  // The thread's own ticks, at any stop of a replay that has not gone back.
  uint64_t ticks_of(GuestThread& thread) const { return thread.supervisor().clock(thread, clocks_.ticks); }
  uint64_t buffered_calls() const { return feed_ ? feed_->calls() : 0; }
  FileStore& files() { return files_; }

  // For running a thread off the recorded path, after which only restore() is of use.
  ThreadControl& control() { return *control_; }
  void set_traps(ReplayThread& replayed, const Traps& traps);

  // Nothing if this moment cannot be kept, or not at a fair price.
  std::optional<Checkpoint> save() { return save_checkpoint(state_, files_, *control_); }
  void restore(const Checkpoint& checkpoint);
  void discard(const Checkpoint& checkpoint) { discard_checkpoint(checkpoint, *control_); }

 private:
  std::optional<ReplayStop> advance(const Goal& goal);
  ReplayThread& thread_of(const RecordedEvent& event);
  bool has_reached(const Goal& goal);
  bool is_at_breakpoint(ReplayThread& replayed);
  bool catches(const ReplayThread& replayed, long call) const;
  bool is_interrupted(ReplayThread& replayed, const ThreadEvent& stop);
  TickSource::Approach approach(const ReplayThread& replayed, const RecordedEvent& event);
  std::optional<ReplayStop> on_stop(ReplayThread& replayed, const RecordedEvent& event, const ThreadEvent& stop,
                                    const Goal& goal);
  std::optional<ReplayStop> on_buffered_call(ReplayThread& replayed, const RecordedEvent& next, const Goal& goal);
  void pass_calls(const CallList& calls, size_t count);
  void note_watch_hit(ReplayThread& replayed, const ThreadEvent& stop);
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
  std::optional<CallFeed> feed_;
  WakeupTimer wakeups_;
  uint64_t first_new_event_ = 0;  // the output of those before it has been written once
  std::array<LineMarker, 2> markers_;

  // Of the current run().
  const Traps* traps_ = nullptr;
  std::optional<ReplayStop> pending_;  // to be reported once the instruction has completed
  uint64_t next_look_ = 0;             // the time from which to ask again whether the user has interrupted
  std::set<Address> probes_;
};

}  // namespace tally::replay
