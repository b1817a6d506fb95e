#pragma once

#include <functional>

#include "core/process/remote_syscalls.h"
#include "pmu/tracing/interceptor.h"

namespace tally::pmu::translate {

// Makes system calls in a program that has just been loaded, many of them to one stop. They come from the runtime, so
// they may move all other code, and no seccomp filter that the program has installed refuses them.
class CallBatch {
 public:
  // Hears of each call that fails. Unless it throws, the rest are then made.
  using OnFailure = std::function<void(const Syscall&, int64_t result)>;

  CallBatch(process::Tracer& tracer, process::Task& task, OnFailure on_failure);

  void add(const Syscall& call) { calls_.push_back(call); }
  // Makes those that have been added, in order. Returns the result of the last, or -ESRCH if the task has died.
  int64_t run();

 private:
  process::Task& task_;
  process::Registers start_;
  process::RemoteSyscalls remote_;
  OnFailure on_failure_;
  std::vector<Syscall> calls_;
};

}  // namespace tally::pmu::translate
