#pragma once

#include <optional>

#include "core/process/task.h"

namespace tally::pmu {

// Lets one thread make progress under a timer whose period is shorter than a traced signal takes.
//
// Such a timer is due again whenever its handler returns. When a timer's signal finds the thread exactly where the
// last one did, it is blocked for a moment, and the expiries meanwhile merge as they do on a busy machine. The program
// never sees that mask, since it ends before any system call or handler.
class TimerThrottle {
 public:
  // At the stop for a signal, before anyone is told of it. If true, resume the task with that signal, which the kernel
  // queues again, and stop it at its next system call and at deadline().
  bool begin(process::Task& task);
  std::optional<uint64_t> deadline() const { return blocked_ != 0 ? std::optional(deadline_) : std::nullopt; }

  void call_entered(process::Task& task);
  void spawned(process::Task& parent, process::Task& child);
  void end_if_due(process::Task& task);
  // Before a signal is delivered, or the task is let go.
  void end(process::Task& task);

 private:
  void end_in_call(process::Task& task);

  std::optional<process::Registers> at_last_signal_;
  uint64_t blocked_ = 0;
  uint64_t deadline_ = 0;
};

}  // namespace tally::pmu
