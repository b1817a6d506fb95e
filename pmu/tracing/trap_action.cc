#include "pmu/tracing/trap_action.h"

#include <sys/syscall.h>

#include "core/process/remote_syscalls.h"
#include "core/process/status.h"
#include "core/signals.h"

namespace tally::pmu {
namespace {

constexpr uint64_t default_handler = 0;
constexpr uint64_t ignoring_handler = 1;

}  // namespace

uint64_t status_signals(Tid tid, std::initializer_list<std::string_view> fields) {
  const process::Status status(tid);
  uint64_t all = 0;
  for (const std::string_view field : fields) all |= status.signals(field);
  return all;
}

void TrapAction::program_loaded(process::Task& task) {
  const bool still_ignored = ignored() || (status_signals(task.tid(), {"SigIgn"}) & signal_bit(SIGTRAP)) != 0;
  action_ = {still_ignored ? ignoring_handler : default_handler};
}

void TrapAction::note_sigaction(process::Task& task) {
  const process::Registers& registers = task.registers();
  const Address wanted{registers.syscall_argument(1)};
  if (static_cast<int>(registers.syscall_argument(0)) != SIGTRAP || !wanted) return;
  action_ = task.memory().read_value<Action>(wanted).value_or(action_);
}

void TrapAction::note_delivery() {
  if (!ignored() && (action_.flags & SA_RESETHAND) != 0) action_ = {};
}

bool TrapAction::ignored() const { return action_.handler == ignoring_handler; }

void TrapAction::repair(process::Tracer& tracer, process::Task& task, Address instruction) const {
  if (action_.handler == default_handler) return;
  if ((status_signals(task.tid(), {"SigIgn", "SigCgt"}) & signal_bit(SIGTRAP)) != 0) return;
  // The top of the stack is borrowed, since a small stack may have no room below it.
  const Address borrowed = task.registers().sp();
  const auto saved = task.memory().read_value<Action>(borrowed);
  if (!saved) return;
  task.memory().write_value(borrowed, action_);
  process::RemoteSyscalls(tracer, task, instruction)
      .call(SYS_rt_sigaction, {SIGTRAP, borrowed.value, 0, sizeof action_.mask});
  task.memory().write_value(borrowed, *saved);
  if (!ignored()) task.set_blocked_signals(task.blocked_signals() | signal_bit(SIGTRAP));
}

}  // namespace tally::pmu
