#include <unistd.h>

#include <algorithm>

#include "core/error.h"
#include "core/process/names.h"
#include "replay/guest/signals.h"
#include "replay/schedule/scheduler.h"
#include "replay/x86_64/instructions.h"

namespace tally::replay {
namespace {

// A signal costs a traced thread so much time that a fast timer could keep it from ever running on.
constexpr uint64_t run_between_timer_signals = 20'000;

bool is_for_whole_process(const siginfo_t& info) {
  if (info.si_signo == SIGPIPE || info.si_signo == SIGXFSZ) return false;
  return info.si_code == SI_USER || info.si_code == SI_KERNEL || info.si_signo == SIGCHLD;
}

}  // namespace

void Scheduler::on_signal(ScheduledThread& runner, siginfo_t info) {
  GuestThread& thread = *runner.thread;
  if (is_fault(info)) {
    runner.fault = info.si_signo;
    return policy_.signal_due(thread, info);
  }
  // Only a tracer makes the kernel interrupt a call for a signal that is ignored.
  const SignalState state = SignalState::of(thread.task().tid());
  if (state.ignores(info.si_signo)) return;
  if (state.stops_on(info.si_signo)) {
    if (has_sender(info) && is_ours(Pid{info.si_pid})) {
      throw Error(fmt::format("the program suspends one of its own processes with {}, which cannot take turns",
                              process::signal_name(info.si_signo)),
                  "run it without job control, or without --deterministic and --replayable");
    }
    runner.fault = info.si_signo;
    return;
  }

  ScheduledThread& taker = recipient(runner, info);
  policy_.signal_arrived(thread, info);
  if (info.si_signo < SIGRTMIN && std::ranges::count(taker.held, info.si_signo, &siginfo_t::si_signo) != 0) return;
  taker.held.push_back(info);
  if (!is_from_timer(info)) taker.quiet_until = 0;
  if (&taker == &runner) runner.finishing_instruction = is_at_string_instruction(thread.task());
}

// The kernel prefers the main thread, and programs rely on that; but it passes over threads that a tracer has stopped.
Scheduler::ScheduledThread& Scheduler::recipient(ScheduledThread& runner, const siginfo_t& info) {
  if (!is_for_whole_process(info)) return runner;
  const Tid leader = main_thread(runner.thread->task().pid());
  for (ScheduledThread& other : runners_) {
    if (other.thread == nullptr || other.thread->task().tid() != leader || !other.thread->task().stopped()) continue;
    if ((other.thread->task().blocked_signals() & signal_bit(info.si_signo)) == 0) return other;
  }
  return runner;
}

bool Scheduler::is_ours(Pid pid) const {
  return std::ranges::any_of(runners_, [&](const ScheduledThread& runner) {
    return runner.thread != nullptr && runner.thread->task().pid() == pid;
  });
}

void Scheduler::send_held(ScheduledThread& runner) {
  for (const siginfo_t& info : std::exchange(runner.held, {})) {
    policy_.signal_due(*runner.thread, info);
    supervisor_.send(*runner.thread, info);
    if (is_from_timer(info)) runner.quiet_until = supervisor_.clock(*runner.thread, clock_) + run_between_timer_signals;
  }
}

void Scheduler::after_signalling(const Call& call) {
  constexpr std::array senders = {
      SYS_kill, SYS_tkill, SYS_tgkill, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo, SYS_pidfd_send_signal};
  if (std::ranges::count(senders, call.number) == 0) return;
  ++signals_sent_;
  const bool names_thread = call.number == SYS_tgkill || call.number == SYS_rt_tgsigqueueinfo;
  if (call.integer(names_thread ? 2 : 1) != SIGKILL) return;
  // This one signal does not wait for its victim's turn.
  for (const ScheduledThread& runner : runners_) {
    if (runner.thread == nullptr) continue;
    const process::Task& task = runner.thread->task();
    if ((SignalState::of(task.tid()).pending & signal_bit(SIGKILL)) != 0) events_.expect_exit(task.pid());
  }
  events_.reap();
}

// Returns whether a thread that was not due to try its call again has a signal to take.
bool Scheduler::notice_outside_signals() {
  const bool found = std::ranges::any_of(runners_, [&](const ScheduledThread& runner) {
    return runner.thread != nullptr && runner.state == State::waiting && runner.signals_seen == signals_sent_ &&
           runner.thread->task().stopped() && SignalState::of(runner.thread->task().tid()).has_deliverable();
  });
  if (found) ++signals_sent_;
  return found;
}

}  // namespace tally::replay
