#pragma once

#include <optional>

#include "core/process/task.h"

namespace tally::pmu {

// Keeps a signal waiting for one step, so that an instruction that has been reported runs before any handler does.
// A handler need not return to where it came from: Go's moves the goroutine, which later meets the same probe again.
class SignalDelay {
 public:
  // At the stop for `signal`. If true, resume the task by a step and with that signal, which the kernel queues again.
  bool begin(process::Task& task, int signal);
  // At its next stop for a signal, or before it is let go.
  void end(process::Task& task);
  bool active() const { return added_.has_value(); }

 private:
  std::optional<uint64_t> added_;  // to the thread's own mask
};

}  // namespace tally::pmu
