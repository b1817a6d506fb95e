#include "pmu/translate/supervisor/cpu_sharing.h"

#include <elf.h>

#include <algorithm>
#include <utility>

#include "core/clock.h"
#include "core/process/clones.h"
#include "core/process/startup_table.h"

namespace tally::pmu::translate {
namespace {

// No binding outlasts the first stop after its period, so that the kernel can still spread the load of the machine.
constexpr uint64_t period = 20'000'000;  // nanoseconds
constexpr int64_t least_score = 40;

// A thread that runs exec can come to have another id.
bool passes_affinity_on(long number) {
  return process::starts_task(number) || number == SYS_execve || number == SYS_execveat;
}

}  // namespace

void CpuSharing::program_loaded(const process::Task& task) {
  suspended_by_.erase(&task);
  is_in_loader_ = false;
  if (loaders_may_share_ && suspended_by_.empty()) bind(task);
}

// The first module is the loader, if the program has one.
void CpuSharing::module_reached(process::Task& task) {
  if (&task != bound_ || score_ >= least_score) return;
  if (std::exchange(is_in_loader_, true) || process::StartupTable(task).auxiliary(AT_BASE).value_or(0) == 0) release();
}

void CpuSharing::call_entered(process::Task& task) {
  const process::Registers& call = task.registers();
  const bool is_about_affinity = std::ranges::count(affinity_calls, call.syscall_number()) != 0;
  if (runs_one_thread_ && (is_about_affinity || passes_affinity_on(call.syscall_number()))) return suspend(task);
  if (!is_about_affinity) return;
  release();
  // The kernel may carry out a call about another thread just as that one is being bound.
  const auto subject = static_cast<int>(call.syscall_argument(0));
  if (subject != 0 && subject != raw(task.tid())) loaders_may_share_ = false;
}

void CpuSharing::resuming(const process::Task& task, bool is_in_call) {
  if (!runs_one_thread_) return;
  if (!is_in_call) suspended_by_.erase(&task);
  if (++score_ >= least_score && &task != bound_ && suspended_by_.empty()) bind(task);
}

// The parent's call has now done all that it will with its affinity, though a vfork can last much longer.
void CpuSharing::spawned(const process::Task& parent, const process::Task& child) {
  suspended_by_.erase(&parent);
  if (&parent != bound_) return;
  cpu_->unbind(child.tid());
  release();
}

void CpuSharing::ending(const process::Task& task) {
  suspended_by_.erase(&task);
  if (&task == bound_) release();
}

void CpuSharing::release_if_overdue() {
  const uint64_t now = monotonic_now();
  if (now < period_end_) return;
  release();
  score_ = now < period_end_ + period ? std::clamp<int64_t>(score_ / 2, 0, 2 * least_score) : 0;
  period_end_ = now + period;
}

void CpuSharing::suspend(const process::Task& task) {
  release();
  if (runs_one_thread_) suspended_by_.insert(&task);
}

void CpuSharing::bind(const process::Task& task) {
  cpu_.emplace(task.tid());
  bound_ = &task;
}

void CpuSharing::release() {
  cpu_.reset();
  bound_ = nullptr;
}

}  // namespace tally::pmu::translate
