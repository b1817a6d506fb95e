#include "pmu/translate/supervisor/throttle.h"

#include "core/clock.h"
#include "core/signals.h"

namespace tally::pmu::translate {
namespace {

// In nanoseconds.
constexpr uint64_t too_soon = 100'000;
constexpr uint64_t blocked_time = 500'000;

// A program may count on a signal that it has sent itself coming at once. It cannot know when any other comes.
bool may_be_delayed(const siginfo_t& info, Pid receiver) {
  const bool is_sent = info.si_code == SI_USER || info.si_code == SI_TKILL || info.si_code == SI_QUEUE;
  const bool is_from_others = is_sent && info.si_pid != raw(receiver) && info.si_pid != ::getpid();
  return is_from_timer(info) || is_from_others;
}

}  // namespace

void SignalThrottle::note_signal(GuestThread& thread, const siginfo_t& info) {
  if (!may_be_delayed(info, thread.task().pid())) return;
  State& state = states_[thread];
  // On a busy machine much time can pass with the thread not running at all.
  const bool is_crowded =
      monotonic_now() - state.free_since < too_soon || thread.task().registers().pc() == state.resumed_at;
  state.crowded = is_crowded ? state.crowded + 1 : 0;
  state.signals = (is_crowded ? state.signals : 0) | signal_bit(info.si_signo);
}

void SignalThrottle::note_signal_done(const GuestThread& thread) { states_[thread].is_due = true; }

void SignalThrottle::begin(GuestThread& thread) {
  State& state = states_[thread];
  if (!std::exchange(state.is_due, false)) return;
  process::Task& task = thread.task();
  state.free_since = monotonic_now();
  state.resumed_at = task.registers().pc();
  if (state.crowded < 2) return;
  state.own_mask = task.blocked_signals();
  task.set_blocked_signals(*state.own_mask | state.signals);
  thread.area().watch_all_syscalls(ThreadArea::Watcher::throttle, true);
  tracer_.interrupt_at(task, state.free_since + blocked_time);
}

std::optional<uint64_t> SignalThrottle::end(GuestThread& thread) {
  State& state = states_[thread];
  const std::optional<uint64_t> mask = std::exchange(state.own_mask, std::nullopt);
  if (!mask) return mask;
  thread.task().set_blocked_signals(*mask);
  thread.area().watch_all_syscalls(ThreadArea::Watcher::throttle, false);
  state.free_since = monotonic_now();
  state.resumed_at = thread.task().registers().pc();
  return mask;
}

}  // namespace tally::pmu::translate
