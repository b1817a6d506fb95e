#include "pmu/step/trap_mask.h"

#include "core/signals.h"

namespace tally::pmu::step {

TrapMask TrapMask::inherited(bool same_process) const {
  TrapMask mask;
  mask.process_ = same_process ? process_ : std::make_shared<Process>(*process_);
  return mask;
}

void TrapMask::unblock(process::Task& task) {
  if (!std::exchange(may_be_blocked_, false)) return;
  const uint64_t mask = task.blocked_signals();
  unblocked_ = (mask & signal_bit(SIGTRAP)) != 0;
  if (unblocked_) task.set_blocked_signals(mask & ~signal_bit(SIGTRAP));
}

void TrapMask::restore(process::Task& task) {
  may_be_blocked_ = true;
  if (std::exchange(unblocked_, false)) task.set_blocked_signals(task.blocked_signals() | signal_bit(SIGTRAP));
  if (!held_) return;
  process_->sent_again = std::exchange(held_, std::nullopt).value();
  if (process_->sent_again.si_code == SI_TKILL) {
    ::tgkill(raw(task.pid()), raw(task.tid()), SIGTRAP);
  } else {
    ::kill(raw(task.pid()), SIGTRAP);
  }
}

bool TrapMask::admits(process::Task& task, siginfo_t& info) {
  if (info.si_pid == ::getpid()) task.set_signal_info(info = process_->sent_again);
  if (unblocked_) held_ = info;
  return !unblocked_ && !action().ignored();
}

}  // namespace tally::pmu::step
