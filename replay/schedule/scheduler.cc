#include "replay/schedule/scheduler.h"

#include <algorithm>

#include "core/clock.h"
#include "replay/x86_64/signal_frame.h"

namespace tally::replay {
namespace {

// How often to look for signals from outside, which a thread that stands still cannot report.
constexpr uint64_t watch_period = 50 * one_millisecond;
// A thread that polls the kernel in a loop runs few instructions for the time that it takes.
constexpr uint64_t calls_per_turn = 64;
// So that turns do not always end at the same place in such a loop.
constexpr uint64_t calls_per_turn_spread = 7;

}  // namespace

Scheduler::Scheduler(Supervisor& supervisor, Policy& policy, size_t clock)
    : supervisor_(supervisor), policy_(policy), clock_(clock), events_(supervisor) {
  events_.on_exiting = [this](GuestThread& thread, int status) { on_exiting(thread, status); };
  events_.on_process_gone = [this](Pid pid, int status) {
    ++signals_sent_;
    policy_.process_gone(pid, status);
  };
}

void Scheduler::run() {
  std::optional<ThreadEvent> first = supervisor_.wait();
  while (first && first->kind != ThreadEvent::exec) {
    supervisor_.carry_on(*first);
    first = supervisor_.wait();
  }
  if (!first) return;
  events_.add(*first->thread);
  add(*first->thread);
  policy_.program_loaded(*first->thread);
  wakeups_.arm(watch_period, watch_period);

  while (living_ != 0) {
    const uint64_t signals_before = signals_sent_;
    bool moved = false;
    for (ScheduledThread& runner : runners_) {
      if (std::exchange(has_deaths_, false)) {
        events_.reap();
        futexes_.wake_changed(false);
        moved = true;
      }
      if (policy_.fire_timers()) ++signals_sent_;
      moved |= take_turn(runner);
    }
    runners_.remove_if([](const ScheduledThread& runner) { return runner.thread == nullptr; });
    if (!moved && !has_deaths_ && signals_sent_ == signals_before) idle();
  }
  events_.reap();
}

Scheduler::ScheduledThread& Scheduler::add(GuestThread& thread) {
  ++living_;
  return runners_.emplace_back(ScheduledThread{thread.number(), &thread});
}

// Returns whether the thread got anywhere.
bool Scheduler::take_turn(ScheduledThread& runner) {
  if (runner.thread == nullptr) return false;
  if (runner.state == State::vforking) {
    if (runner.vfork_child != 0) return false;
    supervisor_.resume(*runner.thread);
    await_call(runner);
  } else if (runner.state == State::waiting && !try_call(runner)) {
    return false;
  }
  if (runner.thread != nullptr && runner.state == State::ready) run_turn(runner);
  return true;
}

void Scheduler::run_turn(ScheduledThread& runner) {
  turn_end_.reset();
  calls_left_ = calls_per_turn + turns_++ % calls_per_turn_spread;
  policy_.turn_began(*runner.thread);
  for (bool goes_on = true; goes_on;) {
    const bool held_back = runner.finishing_instruction ||
                           (!runner.held.empty() && supervisor_.clock(*runner.thread, clock_) < runner.quiet_until);
    if (!held_back && runner.fault == 0) send_held(runner);
    set_deadline(runner);
    supervisor_.resume(*runner.thread, std::exchange(runner.fault, 0));

    std::optional<ThreadEvent> event = events_.next(runner.number);
    for (; event && event->kind == ThreadEvent::wakeup; event = events_.next(runner.number)) {
      if (!turn_end_ && notice_outside_signals()) Supervisor::interrupt(*runner.thread);
    }
    goes_on = event && handle(runner, *event) && runner.thread != nullptr;
  }
}

// Returns whether the turn goes on.
bool Scheduler::handle(ScheduledThread& runner, const ThreadEvent& event) {
  GuestThread& thread = *runner.thread;
  switch (event.kind) {
    case ThreadEvent::syscall_entry: {
      runner.finishing_instruction = false;
      runner.quiet_until = 0;
      bool goes_on = on_call(runner) && runner.call.asked.number != SYS_sched_yield;
      if (goes_on && --calls_left_ == 0) {
        goes_on = !has_deaths_ && !is_contended(runner);
        calls_left_ = calls_per_turn;
      }
      if (!goes_on && runner.thread != nullptr) policy_.turn_ended(thread, false);
      return goes_on;
    }
    case ThreadEvent::varying: policy_.varying(thread, event.instruction); return true;
    case ThreadEvent::deadline:
      runner.finishing_instruction = false;
      if (!turn_end_ || supervisor_.clock(thread, clock_) < *turn_end_) return true;
      policy_.turn_ended(thread, true);
      return false;
    case ThreadEvent::signal: on_signal(runner, event.info); return true;
    case ThreadEvent::delivered:
      if (const auto frame = handler_frame(thread.task())) policy_.handler_entered(thread, *frame);
      return true;
    default: return true;
  }
}

void Scheduler::set_deadline(ScheduledThread& runner) {
  GuestThread& thread = *runner.thread;
  if (!turn_end_ && is_contended(runner)) turn_end_ = supervisor_.clock(thread, clock_) + policy_.turn_length();
  std::optional<uint64_t> deadline = turn_end_;
  if (!runner.held.empty()) {
    const uint64_t next = supervisor_.clock(thread, clock_) + 1;
    const uint64_t due = std::max(runner.quiet_until, next);
    // A turn must not end inside a string instruction either.
    if (turn_end_) turn_end_ = std::max(*turn_end_, next);
    deadline = std::min(turn_end_.value_or(due), due);
  }
  if (deadline || runner.has_deadline) supervisor_.set_deadline(thread, clock_, deadline);
  runner.has_deadline = deadline.has_value();
}

// Deadlines slow the program, so a thread gets one only if something else could want to happen.
bool Scheduler::is_contended(const ScheduledThread& runner) {
  return policy_.next_timer() || std::ranges::any_of(runners_, [&](const ScheduledThread& other) {
           return &other != &runner && may_go_on(other);
         });
}

bool Scheduler::may_go_on(const ScheduledThread& runner) const {
  if (runner.thread == nullptr) return false;
  if (runner.state != State::waiting) return runner.vfork_child == 0;
  if (runner.call.deadline || runner.signals_seen != signals_sent_ || !runner.held.empty()) return true;
  if (runner.call.kind == WaitKind::futex) return !futexes_.is_waiting(runner.number);
  return runner.call.kind != WaitKind::child;
}

void Scheduler::on_exiting(GuestThread& thread, int status) {
  policy_.thread_exiting(thread, status);
  futexes_.cancel(thread.number());
  release_vfork_parent(thread.number());
  has_deaths_ = true;
  const auto runner = std::ranges::find(runners_, &thread, &ScheduledThread::thread);
  if (runner == runners_.end()) return;
  runner->thread = nullptr;
  --living_;
}

void Scheduler::release_vfork_parent(size_t child) {
  for (ScheduledThread& runner : runners_) {
    if (runner.vfork_child == child) runner.vfork_child = 0;
  }
}

// No thread can go on. All may now wait in the kernel at once, since none runs the program's code.
void Scheduler::idle() {
  std::optional<uint64_t> due = policy_.next_timer();
  std::vector<ScheduledThread*> in_kernel;
  for (ScheduledThread& runner : runners_) {
    if (runner.state != State::waiting) continue;
    if (const auto deadline = runner.call.deadline) due = std::min(due.value_or(*deadline), *deadline);
    if (runner.call.kind == WaitKind::sleep || runner.call.kind == WaitKind::futex) continue;
    in_kernel.push_back(&runner);
    start_call(runner, true);
  }
  const bool expired = sleep_until(due, in_kernel);
  wakeups_.arm(watch_period, watch_period);

  for (const ScheduledThread* runner : in_kernel) {
    if (!events_.has_event(runner->number)) runner->thread->task().interrupt();
  }
  size_t finished = 0;
  for (ScheduledThread* runner : in_kernel) finished += await_call(*runner) ? 1 : 0;
  if (expired && finished == 0) policy_.idled_until(*due);
  // Two that finish together are the two ends of a FIFO.
  woken_from_outside_ |= finished == 1 && living_ > 1;
}

// Returns whether the time came before anything else happened.
bool Scheduler::sleep_until(std::optional<uint64_t> time, std::span<ScheduledThread* const> in_kernel) {
  const uint64_t now = policy_.now(CLOCK_MONOTONIC);
  const uint64_t end = time ? monotonic_now() + (std::max(*time, now) - now) : UINT64_MAX;
  const auto has_event = [&](const ScheduledThread* runner) { return events_.has_event(runner->number); };
  while (!has_deaths_ && std::ranges::none_of(in_kernel, has_event)) {
    const uint64_t real_now = monotonic_now();
    if (real_now >= end) return true;
    wakeups_.arm(std::min(end - real_now, watch_period), one_millisecond);
    if (!events_.collect() && (notice_outside_signals() || futexes_.wake_changed(true))) break;
  }
  return false;
}

}  // namespace tally::replay
