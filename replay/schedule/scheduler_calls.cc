#include <cerrno>

#include "core/process/syscall_result.h"
#include "replay/guest/descriptors.h"
#include "replay/schedule/scheduler.h"
#include "replay/x86_64/registers.h"

namespace tally::replay {
namespace {

constexpr int64_t restart_unless_handled = -514;
constexpr int64_t restart_with_saved_state = -516;

// A terminal refuses to write while a signal is pending.
bool needs_patience(const Call& call, Tid tid) {
  if (!call.writes()) return gives_up_early(call);
  const std::optional<struct stat> file = process::descriptor_status(tid, call.integer(0));
  return file && S_ISCHR(file->st_mode);
}

}  // namespace

// Like the try_ functions, returns whether the call is over, in which case the thread may also have died.
bool Scheduler::on_call(ScheduledThread& runner) {
  GuestThread& thread = *runner.thread;
  Progress& call = runner.call = {};
  call.asked = call.made = Call::of(thread.task().registers());
  if (const auto result = policy_.call_entered(thread, call.made)) return answer(runner, *result);
  if (call.made.number == SYS_sched_yield) return answer(runner, 0);
  if (call.made.number == SYS_exit_group) events_.expect_exit(thread.task().pid());
  call.kind = wait_kind(call.made, thread.task());
  set_timeout(runner);

  runner.signals_seen = signals_sent_;
  bool over = false;
  if (call.kind == WaitKind::futex) {
    over = try_futex(runner, true);
  } else {
    over = call.kind == WaitKind::sleep ? try_sleep(runner) : try_in_kernel(runner);
  }
  if (runner.thread == nullptr || runner.state == State::vforking) return false;
  if (over) return true;
  runner.state = State::waiting;
  policy_.call_blocked(thread, call.asked);
  return false;
}

void Scheduler::set_timeout(ScheduledThread& runner) {
  Progress& call = runner.call;
  if (call.kind == WaitKind::futex && !Futexes::can_wait(call.made)) return;
  const std::optional<Timeout> timeout = timeout_of(call.made, runner.thread->task().memory());
  const bool polls = timeout && timeout->nanoseconds == 0 && call.kind == WaitKind::kernel;
  // The kernel answers these at once.
  if (timeout ? !timeout->valid || polls : call.kind == WaitKind::sleep) {
    call.kind = WaitKind::none;
  } else if (timeout) {
    const uint64_t start = timeout->clock ? std::min(policy_.now(*timeout->clock), timeout->nanoseconds) : 0;
    call.deadline = policy_.now(CLOCK_MONOTONIC) + (timeout->nanoseconds - start);
  }
}

bool Scheduler::try_call(ScheduledThread& runner) {
  const bool may_have_signal = std::exchange(runner.signals_seen, signals_sent_) != signals_sent_;
  const WaitKind kind = runner.call.kind;
  if (kind != WaitKind::sleep && kind != WaitKind::futex) {
    return (kind != WaitKind::child || may_have_signal || !runner.held.empty()) && try_in_kernel(runner);
  }
  if (may_have_signal) reenter(runner);
  if (runner.thread == nullptr) return true;
  return kind == WaitKind::sleep ? try_sleep(runner) : try_futex(runner, false);
}

bool Scheduler::try_sleep(ScheduledThread& runner) {
  if (has_expired(runner)) return answer(runner, 0);
  return !runner.held.empty() && answer(runner, -EINTR);
}

bool Scheduler::try_futex(ScheduledThread& runner, bool first) {
  const Call& call = runner.call.made;
  process::Task& task = runner.thread->task();
  if (!futexes_.is_waiting(runner.number)) {
    if (!first && !Futexes::takes_lock(call)) return answer(runner, 0);
    const Futexes::Outcome outcome = futexes_.perform(runner.number, task, policy_.visible_id(task.tid()), call);
    // Otherwise the waker could take its lock back every time, before the woken thread has had a turn.
    if (outcome.result > 0) calls_left_ = 1;
    if (outcome.kind == Futexes::Outcome::finished) return answer(runner, outcome.result);
    if (outcome.kind == Futexes::Outcome::for_kernel) return try_in_kernel(runner);
  }
  const bool expired = has_expired(runner);
  if (!expired && (runner.held.empty() || Futexes::takes_lock(call))) return false;
  futexes_.cancel(runner.number);
  if (runner.call.deadline) return answer(runner, expired ? -ETIMEDOUT : -EINTR);
  // The kernel knows whether the handler asks for a restart.
  return try_in_kernel(runner);
}

bool Scheduler::try_in_kernel(ScheduledThread& runner) {
  const Progress& call = runner.call;
  for (;;) {
    const bool alone = living_ == 1 && !call.deadline && !policy_.next_timer() && call.kind != WaitKind::futex;
    const bool may_sleep = alone || call.kind == WaitKind::none;
    const bool patient = !may_sleep && needs_patience(call.made, runner.thread->task().tid());
    const uint64_t transferred = call.transferred;
    start_call(runner, may_sleep || patient);
    if (await_call(runner, patient)) return true;
    if (!may_sleep && runner.held.empty() && call.transferred == transferred) break;
  }
  return has_expired(runner) && answer(runner, time_out(call.made, runner.thread->task().memory()));
}

void Scheduler::start_call(ScheduledThread& runner, bool may_sleep) {
  Progress& call = runner.call;
  process::Task& task = runner.thread->task();
  Call made = call.deadline ? without_timeout(call.made) : call.made;
  if (call.transferred != 0) made = rest_of_transfer(call.made, task.memory(), call.transferred).value_or(made);
  made.store(task.change_registers());
  // Signals do not disturb a call that never sleeps.
  call.signalled = call.kind != WaitKind::none && !runner.held.empty();
  if (call.signalled) send_held(runner);
  if (!may_sleep) task.interrupt();
  supervisor_.resume(*runner.thread);
}

// Follows a call that the kernel is making. If it is not over, the thread is back at its entry.
bool Scheduler::await_call(ScheduledThread& runner, bool impatient) {
  while (const std::optional<ThreadEvent> event = events_.next(runner.number)) {
    GuestThread& thread = *runner.thread;
    if (event->kind == ThreadEvent::syscall_exit) return on_call_exit(runner);
    if (event->kind == ThreadEvent::wakeup) {
      if (impatient) thread.task().interrupt();
      continue;
    }
    if (event->kind == ThreadEvent::exec) {
      release_vfork_parent(runner.number);
      runner.state = State::ready;
      policy_.program_loaded(thread);
      return true;
    }
    if (event->kind == ThreadEvent::spawned) {
      if (events_.find(event->child->number()) != nullptr) {
        hide_saved_flags(event->child->task().change_registers());
        add(*event->child);
        policy_.spawned(thread, *event->child, runner.call.asked);
        runner.vfork_child = event->vfork ? event->child->number() : 0;
      }
      if (runner.vfork_child != 0) {
        runner.state = State::vforking;
        return true;
      }
    }
    supervisor_.resume(thread);
  }
  return true;
}

bool Scheduler::on_call_exit(ScheduledThread& runner) {
  Progress& call = runner.call;
  process::Task& task = runner.thread->task();
  if (call.asked.number == SYS_rt_sigreturn) {
    policy_.call_finished(*runner.thread, call.asked);
    return true;
  }
  auto result = static_cast<int64_t>(task.registers().result());
  const bool interrupted = process::awaits_restart(result) || (result == -EINTR && call.kind != WaitKind::none);
  bool again = interrupted && !call.signalled;
  if (result > 0 && call.kind == WaitKind::kernel && rest_of_transfer(call.made, task.memory(), 0)) {
    call.transferred += result;
    again = !call.signalled && rest_of_transfer(call.made, task.memory(), call.transferred);
  }
  if (again) {
    // A call that sleeps after all is from now on one that signals interrupt.
    if (call.kind == WaitKind::none && !call.made.spawns()) call.kind = WaitKind::kernel;
    call.asked.store(task.change_registers());
    reenter(runner);
    return runner.thread == nullptr;
  }
  if (call.transferred != 0) result = static_cast<int64_t>(call.transferred);
  finish_call(runner, result == restart_with_saved_state ? restart_unless_handled : result);
  if (result == 0) after_signalling(call.made);
  return true;
}

// Takes the call back and makes it again, up to its entry. On the way the kernel hands over any pending signals.
void Scheduler::reenter(ScheduledThread& runner) {
  supervisor_.undo_syscall(*runner.thread);
  if (std::exchange(runner.has_deadline, false)) supervisor_.set_deadline(*runner.thread, clock_, std::nullopt);
  supervisor_.resume(*runner.thread);
  while (const std::optional<ThreadEvent> event = events_.next(runner.number)) {
    if (event->kind == ThreadEvent::syscall_entry) return;
    if (event->kind == ThreadEvent::wakeup) continue;
    if (event->kind == ThreadEvent::signal) on_signal(runner, event->info);
    supervisor_.resume(*runner.thread, std::exchange(runner.fault, 0));
  }
}

bool Scheduler::has_expired(const ScheduledThread& runner) {
  return runner.call.deadline && policy_.now(CLOCK_MONOTONIC) >= *runner.call.deadline;
}

bool Scheduler::answer(ScheduledThread& runner, int64_t result) {
  finish_call(runner, result);
  // Last, since the kernel would make the call if its number were put back after this.
  supervisor_.skip_syscall(*runner.thread, static_cast<int64_t>(runner.thread->task().registers().result()));
  return true;
}

void Scheduler::finish_call(ScheduledThread& runner, int64_t result) {
  const Progress& call = runner.call;
  process::Task& task = runner.thread->task();
  if (call.deadline) {
    const uint64_t left = *call.deadline - std::min(*call.deadline, policy_.now(CLOCK_MONOTONIC));
    report_time_left(call.asked, task.memory(), left, result);
  }
  process::Registers& registers = task.change_registers();
  call.asked.store(registers);
  registers.set_result(result);
  hide_saved_flags(registers);
  runner.state = State::ready;
  policy_.call_finished(*runner.thread, call.asked);
}

}  // namespace tally::replay
