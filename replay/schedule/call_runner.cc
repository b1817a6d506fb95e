#include "replay/schedule/call_runner.h"

#include <sys/mman.h>

#include <cerrno>

#include "core/process/syscall_result.h"
#include "pmu/translate/architecture.h"
#include "replay/guest/robust_futexes.h"
#include "replay/schedule/group_signal.h"
#include "replay/x86_64/registers.h"

namespace tally::replay {
namespace {

using State = ScheduledThread::State;

constexpr int64_t restart_unless_handled = -514;

bool may_map_shared(const Call& call) {
  return call.does(Action::maps) && (call.traits().replaying != Replaying::mmap || (call[3] & MAP_SHARED) != 0);
}

}  // namespace

bool CallRunner::begin(ScheduledThread& thread, buffer::Attempt tried) {
  CallProgress& call = thread.call = {};
  call.asked = call.made = Call::of(thread.task().registers());
  const Sandbox::Verdict verdict = thread.sandbox.judge(call.asked, thread.task());
  if (verdict != Sandbox::Verdict::allows) {
    // A thread that the kernel killed alone would look like the first of a dying process.
    if (verdict == Sandbox::Verdict::denies || threads_.of_process(thread.pid).size() == 1) return let_deny(thread);
    call.made = {SYS_exit};
  }
  if (const auto result = policy_.call_entered(*thread.guest, call.made)) return answer(thread, *result);
  if (tried.kind == buffer::Attempt::made) return answer(thread, tried.value);
  call.waiting = waiting_of(call.made, thread.task().tid());
  if (call.waiting.kind == Blocking::unavailable) return answer(thread, -ENOSYS);
  if (asks_for_listener(call.made)) return answer(thread, -EINVAL);
  if (call.made.number == SYS_sched_yield) return answer(thread, 0);
  if (call.made.number == SYS_exit_group) events_.expect_exit(thread.pid);
  if (const auto word = call.made.find(Role::cleared_tid)) thread.cleared_tid = {*word};
  if (may_map_shared(call.made)) futexes_.forget_mappings();
  const GroupSignalGuard guard(call.made, thread.task());
  for (const Pid pid : guard.killed()) events_.expect_exit(pid);
  set_timeout(thread);

  thread.may_have_signal = false;
  call.transferred = tried.value;
  const bool must_wait = tried.kind == buffer::Attempt::would_wait && !is_alone(call);
  const bool over = !must_wait && attempt(thread, true);
  if (thread.guest == nullptr || thread.state == State::vforking) return false;
  if (over) return true;
  wait(thread);
  policy_.call_blocked(*thread.guest, call.asked);
  return false;
}

// The kernel or the Supervisor gives the error or the signal. To the policy, it is a call that does nothing.
bool CallRunner::let_deny(ScheduledThread& thread) {
  Call denied{denied_call};
  policy_.call_entered(*thread.guest, denied);
  thread.resume();
  while (const std::optional<ThreadEvent> event = events_.next(thread.number)) {
    if (event->kind == ThreadEvent::wakeup) continue;
    hide_saved_flags(thread.task().change_registers());
    policy_.call_finished(*thread.guest, denied);
    return true;
  }
  return false;
}

// The kernel tells the parent of a stop only once every thread has come by.
bool CallRunner::keeps_stopped(ScheduledThread& thread) {
  JobControl& jobs = signals_.jobs();
  if (!jobs.is_stopped(thread.pid) || thread.state == State::vforking) return false;
  if (std::exchange(thread.owes_stop, false)) {
    if (thread.state == State::waiting) {
      reenter(thread);
    } else {
      thread.guest->supervisor().call(*thread.guest, SYS_getpid, {});
    }
    signals_.alert_all();
  }
  if (thread.guest == nullptr) return true;
  if (jobs.is_stopped(thread.pid)) queue_.suspend(thread.number, std::nullopt);
  return jobs.is_stopped(thread.pid);
}

void CallRunner::set_timeout(ScheduledThread& thread) {
  CallProgress& call = thread.call;
  const std::optional<Timeout> timeout = timeout_of(call.made, thread.task().memory());
  const bool polls = timeout && timeout->nanoseconds == 0 && call.waiting.kind == Blocking::kernel;
  // The kernel answers these at once.
  if (timeout ? !timeout->valid || polls : call.waiting.kind == Blocking::sleep) {
    call.waiting.kind = Blocking::none;
  } else if (timeout) {
    const uint64_t start = timeout->clock ? std::min(policy_.now(*timeout->clock), timeout->nanoseconds) : 0;
    call.deadline = policy_.now(CLOCK_MONOTONIC) + (timeout->nanoseconds - start);
    call.is_overdue = timeout->nanoseconds == start;
  }
}

bool CallRunner::retry(ScheduledThread& thread) {
  if (thread.state == State::vforking) {
    set_ready(thread);
    thread.resume();
    if (await(thread)) return true;
  } else {
    // The kernel hands over signals only to a thread that goes through it, which these two kinds of call do not.
    const Blocking kind = thread.call.waiting.kind;
    const bool may_have_signal = std::exchange(thread.may_have_signal, false);
    if (may_have_signal && (kind == Blocking::sleep || kind == Blocking::futex)) reenter(thread);
    if (thread.guest == nullptr || attempt(thread, false)) return true;
  }
  wait(thread);
  return false;
}

bool CallRunner::attempt(ScheduledThread& thread, bool first) {
  switch (thread.call.waiting.kind) {
    case Blocking::futex: return try_futex(thread, first);
    case Blocking::sleep: return try_sleep(thread);
    default: return try_in_kernel(thread);
  }
}

void CallRunner::wait(ScheduledThread& thread) {
  const CallProgress& call = thread.call;
  thread.state = State::waiting;
  const bool needs_waking = call.waiting.kind == Blocking::futex
                                ? futexes_.is_waiting(thread.number)
                                : call.waiting.kind == Blocking::sleep || call.waiting.kind == Blocking::child;
  if (needs_waking) {
    queue_.suspend(thread.number, call.deadline);
  } else {
    queue_.retry_later(thread.number, call.deadline, call.waiting.pipe);
  }
  // Another thread can have died while the call was tried.
  if (thread.may_have_signal) queue_.wake(thread.number);
}

bool CallRunner::try_sleep(ScheduledThread& thread) {
  if (has_expired(thread)) return answer(thread, 0);
  return !thread.held.empty() && answer(thread, -EINTR);
}

bool CallRunner::try_futex(ScheduledThread& thread, bool first) {
  const Call& call = thread.call.made;
  process::Task& task = thread.task();
  if (!futexes_.is_waiting(thread.number)) {
    if (!first && !Futexes::takes_lock(call)) return answer(thread, 0);
    // Only the operations that write to their word need the id, which can be slow to find.
    const int id = call.row().arguments[0].is_written ? policy_.visible_id(task.tid()) : 0;
    const Futexes::Outcome outcome = futexes_.perform(thread.number, task, id, call);
    thread.call.woke_another = outcome.result > 0;
    if (outcome.kind == Futexes::Outcome::finished) return answer(thread, outcome.result);
    if (outcome.kind == Futexes::Outcome::for_kernel) return try_in_kernel(thread);
  }
  // A short timeout passes while Tally looks at the call, and the other threads must still get their chance to wake it.
  const bool expired = first ? thread.call.is_overdue : has_expired(thread);
  if (!expired && (thread.held.empty() || Futexes::takes_lock(call))) return false;
  futexes_.cancel(thread.number);
  if (thread.call.deadline) return answer(thread, expired ? -ETIMEDOUT : -EINTR);
  // The kernel knows whether the handler asks for a restart.
  return try_in_kernel(thread);
}

// Whether nothing else could happen while the call sleeps in the kernel.
bool CallRunner::is_alone(const CallProgress& call) {
  return threads_.all().size() == 1 && !call.deadline && !policy_.next_timer() && call.waiting.kind != Blocking::futex;
}

bool CallRunner::try_in_kernel(ScheduledThread& thread) {
  const CallProgress& call = thread.call;
  for (;;) {
    const bool may_sleep = is_alone(call) || call.waiting.kind == Blocking::none;
    // Such a call would never succeed with an interrupt pending, so it gets until the next wakeup.
    const bool sleeps_briefly = !may_sleep && call.waiting.yields_to_signals;
    const uint64_t transferred = call.transferred;
    start(thread, may_sleep || sleeps_briefly);
    if (await(thread, sleeps_briefly)) return true;
    if (signals_.jobs().is_stopped(thread.pid)) return false;
    if (!may_sleep && thread.held.empty() && call.transferred == transferred) break;
  }
  return has_expired(thread) && answer(thread, time_out(call.made, thread.task().memory()));
}

void CallRunner::start(ScheduledThread& thread, bool may_sleep) {
  CallProgress& call = thread.call;
  process::Task& task = thread.task();
  Call made = call.deadline ? without_timeout(call.made) : call.made;
  if (call.transferred != 0) made = rest_of_transfer(call.made, task.memory(), call.transferred).value_or(made);
  made.store(task.change_registers());
  // The program's filters have judged the call that it made, and they let pass any that seems to be Tally's own.
  if (thread.sandbox.judges_by_filter() && made != call.asked && !made.does(Action::spawns)) {
    call.own_pc = task.registers().pc();
    task.change_registers().set_pc(pmu::translate::runtime_syscall_instruction() +
                                   process::syscall_instruction().size());
  }
  // Signals do not disturb a call that never sleeps.
  call.signalled = call.waiting.kind != Blocking::none && !thread.held.empty();
  if (call.signalled) signals_.deliver_held(thread);
  if (!may_sleep) task.interrupt();
  thread.resume();
}

// If the call is not over, the thread is back at its entry.
bool CallRunner::await(ScheduledThread& thread, bool interrupts_at_wakeup) {
  while (const std::optional<ThreadEvent> event = events_.next(thread.number)) {
    if (event->kind == ThreadEvent::syscall_exit) return on_call_exit(thread);
    if (event->kind == ThreadEvent::wakeup) {
      if (interrupts_at_wakeup) thread.task().interrupt();
      policy_.call_lasts(*thread.guest);
      continue;
    }
    if (event->kind == ThreadEvent::exec) {
      on_exec(thread);
      return true;
    }
    if (event->kind == ThreadEvent::spawned) on_spawn(thread, *event);
    if (thread.state == State::vforking) return true;
    thread.resume();
  }
  return true;
}

void CallRunner::on_exec(ScheduledThread& thread) {
  // The parent goes first, and usually waits. The new program then has no rival, and so needs no clock.
  thread.call.woke_another = thread.vfork_parent.has_value();
  release_vfork_parent(thread);
  futexes_.forget_mappings();
  thread.cleared_tid = {};
  thread.sandbox.after_exec();
  set_ready(thread);
  policy_.program_loaded(*thread.guest);
}

void CallRunner::on_spawn(ScheduledThread& parent, const ThreadEvent& event) {
  // It can have been killed at birth.
  if (events_.find(event.child->number()) == nullptr) return;
  ScheduledThread& child = threads_.add(*event.child);
  child.sandbox.take_filters(parent.sandbox);
  hide_saved_flags(child.task().change_registers());
  child.cleared_tid = spawn_words(parent.call.asked, parent.task().memory()).cleared_tid;
  // The new address space may lie where one that has ended did.
  if (&child.task().memory() != &parent.task().memory()) futexes_.forget_mappings();
  queue_.set_running(child.number);
  policy_.spawned(*parent.guest, *child.guest, parent.call.asked);
  if (!event.vfork) return;
  child.vfork_parent = parent.number;
  parent.state = State::vforking;
  queue_.suspend(parent.number, std::nullopt);
}

void CallRunner::release_vfork_parent(ScheduledThread& child) {
  const std::optional<size_t> parent = std::exchange(child.vfork_parent, std::nullopt);
  if (parent && threads_.find(*parent) != nullptr) queue_.wake(*parent);
}

void CallRunner::before_exit(ScheduledThread& thread) {
  futexes_.cancel(thread.number);
  release_vfork_parent(thread);
  const process::Memory& memory = thread.task().memory();
  futexes_.expect_change(memory, thread.cleared_tid);
  for (const Address word : robust_futexes(thread.task())) futexes_.expect_change(memory, word);
}

bool CallRunner::on_call_exit(ScheduledThread& thread) {
  CallProgress& call = thread.call;
  process::Task& task = thread.task();
  if (call.own_pc) task.change_registers().set_pc(std::exchange(call.own_pc, {}));
  if (call.asked.traits().replaying == Replaying::sigreturn) {
    policy_.call_finished(*thread.guest, call.asked);
    return true;
  }
  auto result = static_cast<int64_t>(task.registers().result());
  // The Supervisor has answered it, and the kernel must still not get it.
  if (task.registers().syscall_number() < 0) return answer(thread, result);
  Blocking& kind = call.waiting.kind;
  const bool interrupted = process::awaits_restart(result) || (result == -EINTR && kind != Blocking::none);
  if (!interrupted) queue_.wake_one_on(call.waiting.pipe);
  bool again = interrupted && !call.signalled;
  if (result > 0 && kind == Blocking::kernel && rest_of_transfer(call.made, task.memory(), 0)) {
    call.transferred += result;
    again = !call.signalled && rest_of_transfer(call.made, task.memory(), call.transferred);
  }
  if (again) {
    // A call that sleeps after all is from now on one that signals interrupt.
    if (kind == Blocking::none && !call.made.does(Action::spawns)) kind = Blocking::kernel;
    call.asked.store(task.change_registers());
    reenter(thread);
    return thread.guest == nullptr;
  }
  if (call.transferred != 0) result = static_cast<int64_t>(call.transferred);
  if (thread.state == State::waiting) result = result_after_wait(call.made, result);
  finish(thread, result == process::restart_with_saved_state ? restart_unless_handled : result);
  if (result == 0 && call.made.does(Action::signals)) signals_.after_signalling_call(thread);
  return true;
}

// Takes the call back and makes it again, up to its entry. On the way the kernel hands over any pending signals.
void CallRunner::reenter(ScheduledThread& thread) {
  thread.guest->supervisor().undo_syscall(*thread.guest);
  thread.set_clock_deadline(std::nullopt);
  thread.resume();
  while (const std::optional<ThreadEvent> event = events_.next(thread.number)) {
    if (event->kind == ThreadEvent::wakeup) continue;
    thread.unmute_timers(event);
    if (event->kind == ThreadEvent::syscall_entry) return;
    if (event->kind == ThreadEvent::signal) signals_.on_signal(thread, event->info);
    if (thread.guest == nullptr) return;
    thread.mute_timers();
    thread.resume();
  }
}

bool CallRunner::has_expired(const ScheduledThread& thread) {
  return thread.call.deadline && policy_.now(CLOCK_MONOTONIC) >= *thread.call.deadline;
}

bool CallRunner::answer(ScheduledThread& thread, int64_t result) {
  finish(thread, result);
  // Last, since the kernel would make the call if its number were put back after this.
  thread.guest->supervisor().skip_syscall(*thread.guest, static_cast<int64_t>(thread.task().registers().result()));
  return true;
}

void CallRunner::finish(ScheduledThread& thread, int64_t result) {
  const CallProgress& call = thread.call;
  if (call.deadline) {
    const uint64_t left = *call.deadline - std::min(*call.deadline, policy_.now(CLOCK_MONOTONIC));
    report_time_left(call.asked, thread.task().memory(), left, result);
  }
  if (thread.sandbox.after_call(call.asked, result, thread.task().memory())) {
    for (const auto& [number, other] : threads_.of_process(thread.pid)) other->sandbox.take_filters(thread.sandbox);
  }
  process::Registers& registers = thread.task().change_registers();
  call.asked.store(registers);
  registers.set_result(result);
  hide_saved_flags(registers);
  set_ready(thread);
  policy_.call_finished(*thread.guest, call.asked);
}

void CallRunner::set_ready(ScheduledThread& thread) {
  thread.state = State::ready;
  queue_.set_running(thread.number);
}

}  // namespace tally::replay
