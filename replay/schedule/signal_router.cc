#include "replay/schedule/signal_router.h"

#include <algorithm>

#include "core/process/status.h"
#include "core/signals.h"
#include "core/text.h"
#include "replay/guest/namespaces.h"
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

// A crash handler passes a fault on by queueing it again. The kernel lets only a thread's own signals have such a code.
bool forges_fault(const Call& call, const process::Memory& memory) {
  const size_t next = call.row().find(Role::signal).value() + 1;
  if (!call.row().arguments[next].is_read) return false;
  auto info = memory.read_value<siginfo_t>(call.pointer(next)).value_or(siginfo_t{});
  info.si_signo = call.integer(next - 1);
  return info.si_signo != 0 && is_fault(info);
}

}  // namespace

void SignalRouter::on_signal(ScheduledThread& thread, siginfo_t info) {
  const bool is_forged = (thread.forged & signal_bit(info.si_signo)) != 0;
  thread.forged &= ~signal_bit(info.si_signo);
  // The kernel answers with SIGSEGV when it cannot write a handler's frame.
  const bool is_for_frame = std::exchange(thread.lacks_frame, false) && info.si_signo == SIGSEGV;
  if (is_fault(info) && !is_forged) {
    thread.fault = info.si_signo;
    return policy_.signal_due(*thread.guest, info, !is_for_frame);
  }
  const SignalState state = SignalState::of(thread.task().tid());
  if (is_from_timer(info)) thread.fast_timers |= signal_bit(info.si_signo);
  // Another signal may be about to reach its handler, whose frame must not keep a changed mask.
  if ((state.pending & ~state.blocked & ~thread.fast_timers) != 0) thread.fast_timers = 0;
  if (info.si_signo == SIGCONT) {
    jobs_.resume(thread.pid);
    // The parent has just been told.
    alert_all();
  }
  // Only a tracer makes the kernel interrupt a call for a signal that is ignored.
  if (state.ignores(info.si_signo)) return;
  if (state.stops_on(info.si_signo)) {
    policy_.signal_arrived(*thread.guest, info);
    jobs_.deliver_stop(thread, info.si_signo);
    // The parent has news, and a terminal sends its signals to a whole group.
    return alert_all();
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
    policy_.signal_due(*thread.guest, info, false);
    thread.guest->supervisor().send(*thread.guest, info);
    if (is_from_timer(info)) thread.quiet_until = thread.read_clock() + run_between_timer_signals;
  }
}

// All of them, unless the call names one of the program's processes by the id that Tally knows.
ThreadTable::Threads SignalRouter::targets_of(const ScheduledThread& caller) const {
  const Call& call = caller.call.made;
  if (has_own_ids(caller.task().tid())) return threads_.all();
  const Pid pid{static_cast<int>(call.find(Role::id).value_or(0))};
  const ThreadTable::Threads& process = threads_.of_process(pid);
  if (process.empty()) return threads_.all();
  const bool names_thread = call.row().arguments[1].role == Role::id;
  ScheduledThread* const thread = names_thread ? threads_.find_in_process(pid, Tid{call.integer(1)}) : nullptr;
  return thread != nullptr ? ThreadTable::Threads{{thread->number, thread}} : process;
}

void SignalRouter::after_signalling_call(ScheduledThread& caller) {
  const Call& call = caller.call.made;
  const ThreadTable::Threads targets = targets_of(caller);
  alert(targets);
  const auto signal = static_cast<int>(call.find(Role::signal).value());
  if (signal == SIGCONT && jobs_.notice_continued()) alert_all();
  if (forges_fault(call, caller.task().memory())) caller.forged |= signal_bit(signal);
  if (signal != SIGKILL) return;
  // It does not wait for its victim's turn.
  std::set<Pid> victims;
  for (const auto& [number, thread] : targets) {
    if (victims.contains(thread->pid)) continue;
    if ((SignalState::of(thread->task().tid()).pending & signal_bit(signal)) != 0) victims.insert(thread->pid);
  }
  for (const Pid pid : victims) events_.expect_exit(pid);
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
  jobs_.forget(pid);
  // The kernel continues a stopped group that has become an orphan.
  jobs_.notice_continued();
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
  bool found = jobs_.notice_continued() || (!all.empty() && has_unnoticed_signal(*all.begin()->second));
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
