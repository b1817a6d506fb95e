#pragma once

#include "pmu/translate/supervisor/guest_thread.h"

namespace tally::pmu::translate {

// What the Supervisor reports to whoever controls the run.
struct ThreadEvent {
  enum Kind {
    // The instruction is counted and the pc is past it. The call's number and arguments may be changed. Unless it is
    // skipped or undone, syscall_exit follows, or exec or exiting. A call that the kernel restarts enters again.
    syscall_entry,
    syscall_exit,  // the result may be one for which process::awaits_restart() holds
    // With CodegenOptions::traps_varying. `instruction` is counted and the pc is past it, but it has not run: set its
    // results.
    varying,
    deadline,     // the next instruction would move `clock` past its deadline; this repeats until that is moved
    probe,        // before the instruction at a probe, and after the observers
    signal,       // `info` is about to be delivered, if it is passed to resume(); observers have kept it
    delivered,    // after resume() with a signal that was not fatal; at the handler's first instruction, if it has one
    spawned,      // `child` is stopped before its first instruction, and the parent is inside the call; resume both
    exec,         // before the first instruction of a new program
    interrupted,  // by interrupt()
    exiting,      // the last stop, with the wait status in `status`; resume it. A killed thread may be dead by now
    gone,         // not a stop: the thread is dead, and is valid only until the next wait()
    wakeup,       // no thread: a signal to this process broke the wait
  };

  Kind kind = wakeup;
  GuestThread* thread = nullptr;
  GuestThread* child = nullptr;
  bool vfork = false;
  int status = 0;
  size_t clock = 0;
  siginfo_t info{};
  std::vector<uint8_t> instruction;
};

}  // namespace tally::pmu::translate
