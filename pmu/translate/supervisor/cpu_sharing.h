// Decides when a thread shares the supervisor's CPU, which makes its stops much cheaper. Only one does at a time.
//
// Most stops of a short process come between its exec and the end of the dynamic loader's own work, so a thread shares
// for that long. If the controller runs one thread at a time, that one also shares whenever stops are frequent.
// No thread is bound during a call that would show the binding, change it or pass it on.
#pragma once

#include <sys/syscall.h>

#include <array>
#include <optional>
#include <set>

#include "core/process/shared_cpu.h"
#include "core/process/task.h"

namespace tally::pmu::translate {

class CpuSharing {
 public:
  // They must stop, so that call_entered() sees them.
  static constexpr std::array<long, 2> affinity_calls = {SYS_sched_getaffinity, SYS_sched_setaffinity};

  explicit CpuSharing(bool runs_one_thread) : runs_one_thread_(runs_one_thread) {}

  void program_loaded(const process::Task& task);
  // The task is about to run code of a module that it has not run before.
  void module_reached(process::Task& task);
  void call_entered(process::Task& task);
  // The controller is about to let the task go on, either within a call or in its own code.
  void resuming(const process::Task& task, bool is_in_call);
  // A thread has stopped for code, which it need not do if the supervisor has a CPU of its own.
  void code_missed() { --score_; }
  void spawned(const process::Task& parent, const process::Task& child);
  void ending(const process::Task& task);
  // The CPU may have become a bad choice.
  void release_if_overdue();

  // No thread is bound while the task is in its present call.
  void suspend(const process::Task& task);
  // If so, the task has more CPUs of its own than the kernel says.
  bool is_bound(const process::Task& task) const { return &task == bound_ && cpu_->is_shared(); }

 private:
  void bind(const process::Task& task);
  void release();

  const bool runs_one_thread_;
  std::optional<process::SharedCpu> cpu_;
  const process::Task* bound_ = nullptr;
  std::set<const process::Task*> suspended_by_;
  bool is_in_loader_ = false;
  bool loaders_may_share_ = true;
  uint64_t period_end_ = 0;
  int64_t score_ = 0;  // of late: the stops that sharing makes cheaper, less those that it causes
};

}  // namespace tally::pmu::translate
