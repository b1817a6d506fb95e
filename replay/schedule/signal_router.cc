#include "replay/schedule/signal_router.h"

#include <unistd.h>

#include <algorithm>

#include "core/error.h"
#include "core/process/names.h"
#include "core/process/status.h"
#include "core/signals.h"
#include "core/text.h"
#include "replay/guest/signals.h"
#include "replay/x86_64/instructions.h"

namespace tally::replay {
namespace {

// A signal costs a traced thread so much time that a fast timer could keep it from ever running on.
constexpr uint64_t run_between_timer_signals = 20'000;

bool is_for_whole_process(const siginfo_t& info) {
  if (info.si_signo == SIGPIPE || info.si_signo == SIGXFSZ) return false;
  return info.si_code == SI_USER || info.si_code == SI_KERNEL || info.si_signo == SIGCHLD;
}

bool has_unnoticed_signal(const ScheduledThread& thread) {
  return thread.state == ScheduledThread::State::waiting && !thread.may_have_signal && thread.task().stopped() &&
         SignalState::of(thread.task().tid()).has_deliverable();
}

}  // namespace

void SignalRouter::on_signal(ScheduledThread& thread, siginfo_t info) {
  if (is_fault(info)) {
    thread.fault = info.si_signo;
    return policy_.signal_due(*thread.guest, info);
  }
  const SignalState state = SignalState::of(thread.task().tid());
  if (is_from_timer(info)) thread.fast_timers |= signal_bit(info.si_signo);
  // Another signal may be about to reach its handler, whose frame must not keep a changed mask.
  if ((state.pending & ~state.blocked & ~thread.fast_timers) != 0) thread.fast_timers = 0;
  // Only a tracer makes the kernel interrupt a call for a signal that is ignored.
  if (state.ignores(info.si_signo)) return;
  if (state.stops_on(info.si_signo)) {
    // A terminal that stops Tally's own group stops Tally too, and the user continues both. Any other job would have
    // to be continued by a process that can no longer get a turn.
    const bool stops_another_job = info.si_code == SI_KERNEL && ::getpgid(raw(thread.pid)) != ::getpgrp();
    if (stops_another_job || (has_sender(info) && !threads_.of_process(Pid{info.si_pid}).empty())) {
      throw Error(fmt::format("the program suspends one of its own processes with {}, which cannot take turns",
                              process::signal_name(info.si_signo)),
                  "run it without job control, or without --deterministic and --replayable");
    }
    thread.fault = info.si_signo;
    return;
  }

  ScheduledThread& taker = recipient(thread, info);
  policy_.signal_arrived(*thread.guest, info);
  if (info.si_signo < SIGRTMIN && std::ranges::count(taker.held, info.si_signo, &siginfo_t::si_signo) != 0) return;
  taker.held.push_back(info);
  if (!is_from_timer(info)) taker.quiet_until = 0;
  if (&taker == &thread) {
    thread.in_string_instruction = is_at_string_instruction(thread.task());
  } else if (taker.state == ScheduledThread::State::waiting) {
    queue_.wake(taker.number);
  }
}

// The kernel prefers the main thread, and programs rely on that; but it passes over threads that a tracer has stopped.
ScheduledThread& SignalRouter::recipient(ScheduledThread& thread, const siginfo_t& info) {
  ScheduledThread* const leader =
      is_for_whole_process(info) ? threads_.find_in_process(thread.pid, main_thread(thread.pid)) : nullptr;
  const bool can_take = leader != nullptr && leader->task().stopped() &&
                        (leader->task().blocked_signals() & signal_bit(info.si_signo)) == 0;
  return can_take ? *leader : thread;
}

void SignalRouter::deliver_held(ScheduledThread& thread) {
  for (const siginfo_t& info : std::exchange(thread.held, {})) {
    thread.fast_timers &= ~signal_bit(info.si_signo);
    policy_.signal_due(*thread.guest, info);
    thread.guest->supervisor().send(*thread.guest, info);
    if (is_from_timer(info)) thread.quiet_until = thread.read_clock() + run_between_timer_signals;
  }
}

// All of them, unless the call names one of the program's processes.
ThreadTable::Threads SignalRouter::targets_of(const Call& call) const {
  const Pid pid{static_cast<int>(call.find(Role::id).value_or(0))};
  const ThreadTable::Threads& process = threads_.of_process(pid);
  if (process.empty()) return threads_.all();
  const bool names_thread = call.row().arguments[1].role == Role::id;
  ScheduledThread* const thread = names_thread ? threads_.find_in_process(pid, Tid{call.integer(1)}) : nullptr;
  return thread != nullptr ? ThreadTable::Threads{{thread->number, thread}} : process;
}

void SignalRouter::after_signalling_call(const Call& call) {
  const ThreadTable::Threads targets = targets_of(call);
  alert(targets);
  if (static_cast<int>(call.find(Role::signal).value()) != SIGKILL) return;
  // This one signal does not wait for its victim's turn.
  std::set<Pid> killed;
  for (const auto& [number, thread] : targets) {
    if (killed.contains(thread->pid)) continue;
    if ((SignalState::of(thread->task().tid()).pending & signal_bit(SIGKILL)) != 0) killed.insert(thread->pid);
  }
  for (const Pid pid : killed) events_.expect_exit(pid);
  events_.reap();
}

void SignalRouter::after_timer(Pid pid) { alert(threads_.of_process(pid)); }

void SignalRouter::before_exit(const ScheduledThread& thread) {
  if (threads_.of_process(thread.pid).size() > 1) return;
  const std::optional<uint64_t> parent =
      parse_unsigned(process::Status(thread.task().tid()).field("PPid").value_or(""));
  if (parent) parents_[thread.pid] = Pid{static_cast<int>(*parent)};
}

void SignalRouter::after_process_end(Pid pid) {
  const auto parent = parents_.extract(pid);
  alert(parent ? threads_.of_process(parent.mapped()) : threads_.all());
}

// Others can get a signal too, for instance by PR_SET_PDEATHSIG. Among many, notice_outside_signals() finds those.
void SignalRouter::alert(const ThreadTable::Threads& likely) {
  for (const auto& [number, thread] : threads_.all().size() <= few_threads ? threads_.all() : likely) {
    thread->may_have_signal = true;
    if (thread->state == ScheduledThread::State::waiting) queue_.wake(number);
  }
}

// Each look costs a read from /proc, so it takes in the oldest thread, which gets Ctrl-C, and a few others in turn.
bool SignalRouter::notice_outside_signals() {
  const ThreadTable::Threads& all = threads_.all();
  bool found = !all.empty() && has_unnoticed_signal(*all.begin()->second);
  auto at = all.lower_bound(next_to_check_);
  for (size_t looks = std::min(all.size(), few_threads); looks != 0 && !found; --looks, ++at) {
    if (at == all.end()) at = all.begin();
    found = at != all.begin() && has_unnoticed_signal(*at->second);
    next_to_check_ = at->first + 1;
  }
  if (found) alert(all);
  return found;
}

}  // namespace tally::replay
