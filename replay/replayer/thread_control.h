#pragma once

#include "replay/guest/clocks.h"
#include "replay/replayer/replay_state.h"
#include "replay/syscalls/call.h"

namespace tally::replay {

// Runs and stops the real threads that stand for the recorded ones, and keeps their counts.
class ThreadControl {
 public:
  ThreadControl(Supervisor& supervisor, ReplayClocks& clocks)
      : supervisor_(supervisor), clocks_(clocks), events_(supervisor) {}

  // After the launch. It stands before its first instruction.
  GuestThread& first_thread();
  // To its next event. A signal that it is stopped for is discarded: the recording has all that are to happen.
  ThreadEvent resume(ReplayThread& replayed);
  void read_clocks(ReplayThread& replayed);
  // For a new thread that takes over a recorded one, and has counts of its own.
  void rebase_clocks(ReplayThread& replayed);
  void set_deadlines(ReplayThread& replayed, std::optional<uint64_t> instructions, std::optional<uint64_t> ticks);

  // Puts a thread that is in a system call back before the instruction, and takes it in again.
  void leave_call(ReplayThread& replayed);
  void enter_call(ReplayThread& replayed);
  // Makes a call that is not counted, and throws if it fails. The first takes the place of the program's own, which
  // saves two stops.
  uint64_t make_call(ReplayThread& replayed, const Call& call);
  // Ends the program's own call, without the kernel unless make_call() has used it.
  void skip_call(ReplayThread& replayed);

  // Each of these three is made in place of the program's own call. After spawn(), the parent stands before that.
  GuestThread& spawn(ReplayThread& parent, const Call& call);
  void exec_stub(ReplayThread& replayed);
  void exit(ReplayThread& replayed, bool whole_process);

  GuestThread& clone(GuestThread& origin, uint64_t flags);
  // With its whole process.
  void kill(GuestThread& thread);

 private:
  Supervisor& supervisor_;
  ReplayClocks& clocks_;
  ThreadEvents events_;
};

// The clone flags for a replayed process that shares another's memory, and for a thread. With CLONE_PARENT every
// process is Tally's own child, so none gets a SIGCHLD or is left as a zombie.
uint64_t replay_clone_flags(bool shares_memory, bool is_thread);

}  // namespace tally::replay
