// Runs a recording again, one event at a time: takes the event's thread there, checks it, and does what the kernel did.
//
// replayer.cc has the way to an event, player_events.cc what happens there, player_calls.cc the few system calls that
// are really made, and player_checkpoints.cc the way back.
#pragma once

#include <set>

#include "replay/guest/clocks.h"
#include "replay/guest/wakeup_timer.h"
#include "replay/replayer/file_store.h"
#include "replay/replayer/ticks.h"
#include "replay/syscalls/call.h"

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

// A moment to which a Replayer can return.
struct Checkpoint {
  struct Processor {
    process::Registers registers;
    std::string vector_state;
  };

  ReplayState state;
  std::map<uint64_t, GuestThread*> copies;  // of each address space: a process that never runs
  std::map<uint32_t, Processor> processors;
  std::map<uint64_t, std::vector<MemoryWrite>> shared_memory;
  FileStore::Snapshot shared_files;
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
  std::optional<Checkpoint> save();
  void restore(const Checkpoint& checkpoint);
  void discard(const Checkpoint& checkpoint);

 private:
  // replayer.cc
  std::optional<ReplayStop> advance(const Goal& goal);
  bool has_reached(const Goal& goal);
  bool is_at_breakpoint(const ReplayThread& replayed);
  TickSource::Approach approach(const ReplayThread& replayed, const RecordedEvent& event);
  void set_deadlines(ReplayThread& replayed, std::optional<uint64_t> instructions, std::optional<uint64_t> ticks);
  void set_traps(ReplayThread& replayed);
  std::optional<ReplayStop> on_stop(ReplayThread& replayed, const RecordedEvent& event, const ThreadEvent& stop,
                                    const Goal& goal);
  void on_watch(ReplayThread& replayed);
  ThreadEvent resume(ReplayThread& replayed);
  void read_clocks(ReplayThread& replayed);
  void check(ReplayThread& replayed, const RecordedEvent& event, bool with_registers);
  [[noreturn]] void diverge(ReplayThread& replayed, const RecordedEvent& event, std::string_view found);
  ReplayThread& thread_of(const RecordedEvent& event);
  void leave_call(ReplayThread& replayed);
  void enter_call(ReplayThread& replayed);
  void return_to_calls(Pid pid);

  // player_events.cc
  void apply(ReplayThread& replayed, const RecordedEvent& event);
  void write_memory(ReplayThread& replayed, const RecordedEvent& event);
  void replay_exec(ReplayThread& replayed, const RecordedEvent& event);
  void begin_program(ReplayThread& replayed, const RecordedEvent& event);
  void replay_spawn(ReplayThread& parent, const RecordedEvent& event);
  GuestThread& spawn(ReplayThread& parent, const Call& call);
  void replay_exit(ReplayThread& replayed, const RecordedEvent& event);
  void replay_handler(ReplayThread& replayed, const RecordedEvent& event);
  void replay_death(ReplayThread& replayed, const RecordedEvent& event);
  void show_signal(ReplayThread& replayed, const RecordedEvent& event);
  void kill(GuestThread& thread);
  void forget(const std::function<bool(const ReplayThread&)>& is_dead);

  // player_calls.cc
  void replay_call(ReplayThread& replayed, const RecordedEvent& event);
  void redo_call(ReplayThread& replayed, const Call& call, const RecordedEvent& event);
  void redo_mmap(ReplayThread& replayed, Call call, const RecordedEvent& event);
  void redo_mremap(ReplayThread& replayed, Call call, Address result);
  void redo_brk(ReplayThread& replayed, Address end);
  void redo_sigreturn(ReplayThread& replayed);
  void repeat_output(ReplayThread& replayed, const Call& call, const RecordedEvent& event);
  uint64_t make_call(ReplayThread& replayed, const Call& call);
  void skip_call(ReplayThread& replayed);

  // player_checkpoints.cc
  GuestThread& copy_thread(GuestThread& origin, uint64_t flags);

  Recording& recording_;
  ReplayOptions options_;
  FileStore files_;
  ReplayClocks clocks_;
  std::unique_ptr<TickSource> ticks_;
  Supervisor* supervisor_ = nullptr;
  std::optional<ThreadEvents> events_;
  WakeupTimer wakeups_;
  ReplayState state_;
  uint64_t events_output_ = 0;  // whose output has been written
  bool at_entry_ = false;       // of the call that is being played, so one real call can take its place

  // Of the current run().
  const Traps* traps_ = nullptr;
  std::optional<ReplayStop> pending_;  // a watchpoint, to be reported once the instruction has completed
  std::set<Address> probes_;
};

// The clone flags for a replayed process that shares another's memory, and for a thread. With CLONE_PARENT every
// process is Tally's own child, so none gets a SIGCHLD or is left as a zombie.
uint64_t replay_clone_flags(bool shares_memory, bool is_thread);

}  // namespace tally::replay
