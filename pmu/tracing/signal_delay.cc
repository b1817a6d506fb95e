#include "pmu/tracing/signal_delay.h"

#include <csignal>

#include "core/signals.h"
#include "pmu/tracing/trap_action.h"

namespace tally::pmu {
namespace {

// Faults cannot wait. Queuing a signal again would disturb job control, and the order of real-time signals.
constexpr uint64_t delayable_signals() {
  uint64_t signals = signal_bit(__SIGRTMIN) - 1;
  for (const int signal :
       {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGKILL, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT}) {
    signals &= ~signal_bit(signal);
  }
  return signals;
}

}  // namespace

bool SignalDelay::begin(process::Task& task, int signal) {
  if ((signal_bit(signal) & delayable_signals()) == 0) return false;
  const uint64_t own = task.blocked_signals();
  added_ = delayable_signals() & ~own;
  task.set_blocked_signals(own | *added_);
  return true;
}

void SignalDelay::end(process::Task& task) {
  if (const auto added = std::exchange(added_, std::nullopt))
    task.set_blocked_signals(task.blocked_signals() & ~*added);
}

}  // namespace tally::pmu
