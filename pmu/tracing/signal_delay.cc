#include "pmu/tracing/signal_delay.h"

#include <csignal>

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
  own_mask_ = task.blocked_signals();
  task.set_blocked_signals(*own_mask_ | delayable_signals());
  return true;
}

void SignalDelay::end(process::Task& task) {
  if (const auto mask = std::exchange(own_mask_, std::nullopt)) task.set_blocked_signals(*mask);
}

}  // namespace tally::pmu
