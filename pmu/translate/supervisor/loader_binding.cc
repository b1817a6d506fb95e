#include "pmu/translate/supervisor/loader_binding.h"

#include <elf.h>

#include <algorithm>
#include <utility>

#include "core/clock.h"
#include "core/process/startup_table.h"

namespace tally::pmu::translate {

void LoaderBinding::program_loaded(const process::Task& task) {
  constexpr uint64_t longest_binding = 20'000'000;  // nanoseconds
  if (!is_allowed_) return;
  cpu_.emplace(task.tid());
  bound_ = &task;
  is_in_loader_ = false;
  deadline_ = monotonic_now() + longest_binding;
}

// The first module is the loader, if the program has one.
void LoaderBinding::module_reached(process::Task& task) {
  if (&task != bound_) return;
  if (std::exchange(is_in_loader_, true) || process::StartupTable(task).auxiliary(AT_BASE).value_or(0) == 0) release();
}

void LoaderBinding::call_entered(process::Task& task) {
  const process::Registers& call = task.registers();
  if (std::ranges::count(affinity_calls, call.syscall_number()) == 0) return;
  release();
  // The kernel may carry out a call about another thread just as that one is being bound.
  const auto subject = static_cast<int>(call.syscall_argument(0));
  if (subject != 0 && subject != raw(task.tid())) is_allowed_ = false;
}

void LoaderBinding::spawned(const process::Task& parent, const process::Task& child) {
  if (&parent != bound_) return;
  cpu_->unbind(child.tid());
  release();
}

void LoaderBinding::ending(const process::Task& task) {
  if (&task == bound_) release();
}

void LoaderBinding::release_if_overdue() {
  if (bound_ != nullptr && monotonic_now() > deadline_) release();
}

void LoaderBinding::release() {
  cpu_.reset();
  bound_ = nullptr;
}

}  // namespace tally::pmu::translate
