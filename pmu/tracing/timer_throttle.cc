#include "pmu/tracing/timer_throttle.h"

#include "core/clock.h"
#include "core/process/clones.h"
#include "core/process/syscall_result.h"
#include "core/signals.h"

namespace tally::pmu {
namespace {

constexpr uint64_t throttled_time = 2'000'000;  // nanoseconds

bool is_blockable_timer(const siginfo_t& info) {
  return is_from_timer(info) && info.si_signo != SIGTRAP && info.si_signo != SIGSTOP;
}

bool has_not_moved(const process::Registers& then, const process::Registers& now) {
  for (size_t i = 0; i < process::Registers::dwarf_register_count; ++i) {
    if (then.dwarf_register(i) != now.dwarf_register(i)) return false;
  }
  return then.pc() == now.pc();
}

// A thread that waits is not starved, and its call may have a temporary mask that setting ours would make lasting.
bool was_waiting(const process::Registers& registers) {
  const uint64_t result = registers.result();
  return registers.syscall_number() >= 0 &&
         (process::awaits_restart(result) || result == static_cast<uint64_t>(-EINTR));
}

}  // namespace

bool TimerThrottle::begin(process::Task& task) {
  const siginfo_t& info = task.signal_info();
  if (!is_blockable_timer(info) || was_waiting(task.registers())) return false;
  if (blocked_ == 0) {
    const auto before = std::exchange(at_last_signal_, task.registers());
    if (!before || !has_not_moved(*before, task.registers())) return false;
    // The program may be spinning until the handler has run, so the next one gets through.
    at_last_signal_.reset();
    deadline_ = monotonic_now() + throttled_time;
  }
  blocked_ |= signal_bit(info.si_signo);
  task.set_blocked_signals(task.blocked_signals() | blocked_);
  return true;
}

// The kernel starts a fork again for as long as a signal is pending.
void TimerThrottle::call_entered(process::Task& task) {
  if (!process::starts_task(task.registers().syscall_number())) end_in_call(task);
}

void TimerThrottle::spawned(process::Task& parent, process::Task& child) {
  TimerThrottle(*this).end(child);
  end_in_call(parent);
}

// A tracer's change to the mask does not make the kernel look for pending signals, but an interrupt does.
void TimerThrottle::end_in_call(process::Task& task) {
  if (blocked_ != 0) task.interrupt();
  end(task);
}

void TimerThrottle::end_if_due(process::Task& task) {
  if (blocked_ != 0 && monotonic_now() >= deadline_) end(task);
}

void TimerThrottle::end(process::Task& task) {
  if (blocked_ != 0) task.set_blocked_signals(task.blocked_signals() & ~std::exchange(blocked_, 0));
}

}  // namespace tally::pmu
