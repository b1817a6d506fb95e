// Moving a running program from the driver that runs it natively to one that finds events with no stop.
#pragma once

#include "pmu/tracing/interceptor.h"
#include "pmu/tracing/interrupted_wait.h"
#include "pmu/tracing/resumption.h"

namespace tally::process {
class Tracer;
}

namespace tally::pmu {

// It is stopped by an interrupt, or as after RemoteSyscalls, with the program's own registers.
struct RunningThread {
  process::Task* task = nullptr;
  Resumption resumption;
  InterruptedWait wait;
  bool has_socket_timeouts = false;
};

// The second driver. A seccomp filter cannot be changed, nor a tracee given away, so it has a part in the launch too.
class Successor {
 public:
  virtual ~Successor() = default;

  virtual process::Tracer& tracer() = 0;
  // A step for Command::before_exec, which makes the program stop at these calls and at those that this driver needs.
  virtual std::function<int()> stop_at_syscalls(std::vector<process::SeccompRule> rules) = 0;
  // For the first driver to run. It keeps the program fit to be moved, or notes that it no longer is.
  virtual std::unique_ptr<SyscallInterceptor> interceptor() = 0;
  // Why this thread cannot be moved, if so.
  virtual std::optional<std::string> obstacle(process::Task& task) = 0;
  // Runs all the threads of the run to their end. Observers hear Observer::driver_changed for each first.
  virtual void take_over(std::span<const RunningThread> threads) = 0;
};

}  // namespace tally::pmu
