// Most stops of a short process come between its exec and the end of the dynamic loader's own work. So one such thread
// at a time shares the supervisor's CPU. That ends before any other code of the program runs, and before any thread of
// the run asks for an affinity or sets one.
#pragma once

#include <sys/syscall.h>

#include <array>
#include <optional>

#include "core/process/shared_cpu.h"
#include "core/process/task.h"

namespace tally::pmu::translate {

class LoaderBinding {
 public:
  // They must stop, so that call_entered() sees them.
  static constexpr std::array<long, 2> affinity_calls = {SYS_sched_getaffinity, SYS_sched_setaffinity};

  void program_loaded(const process::Task& task);
  // The task is about to run code of a module that it has not run before.
  void module_reached(process::Task& task);
  void call_entered(process::Task& task);
  void spawned(const process::Task& parent, const process::Task& child);
  void ending(const process::Task& task);
  // The CPU may have become a bad choice.
  void release_if_overdue();

 private:
  void release();

  std::optional<process::SharedCpu> cpu_;
  const process::Task* bound_ = nullptr;
  bool is_in_loader_ = false;
  uint64_t deadline_ = 0;
  bool is_allowed_ = true;
};

}  // namespace tally::pmu::translate
