#pragma once

#include "pmu/tracing/trap_action.h"

namespace tally::pmu::step {

// Keeps steps from disturbing one thread's own use of SIGTRAP.
//
// A step that ends while SIGTRAP is blocked makes the kernel unblock it and reset its handler. So it is unblocked
// for steps, and blocked again wherever the program could tell: in system calls and signal frames.
class TrapMask {
 public:
  // That of a new thread or process.
  TrapMask inherited(bool same_process) const;

  void unblock(process::Task& task);
  void restore(process::Task& task);
  // After EINTR. Setting the mask then would undo the temporary one of epoll_pwait, and lose its signal.
  void leave_alone() { may_be_blocked_ = false; }

  // Judges a SIGTRAP that some process has sent. False if the program has it blocked, in which case it is sent again
  // by restore(), or ignores it.
  bool admits(process::Task& task, siginfo_t& info);
  TrapAction& action() { return process_->action; }

 private:
  struct Process {
    TrapAction action;
    siginfo_t sent_again{};
  };

  std::shared_ptr<Process> process_ = std::make_shared<Process>();
  bool unblocked_ = false;
  bool may_be_blocked_ = true;
  std::optional<siginfo_t> held_;
};

}  // namespace tally::pmu::step
