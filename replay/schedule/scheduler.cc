#include "replay/schedule/scheduler.h"

#include <algorithm>

#include "core/clock.h"
#include "core/process/syscall_result.h"
#include "replay/buffer/call_rules.h"
#include "replay/x86_64/instructions.h"
#include "replay/x86_64/signal_frame.h"

namespace tally::replay {
namespace {

// How often to look for signals from outside, which a thread that stands still cannot report.
constexpr uint64_t watch_period = 50 * one_millisecond;
// So that turns do not always end at the same place in a loop of system calls.
constexpr uint64_t calls_per_turn_spread = 7;
constexpr uint64_t weight_of_slow_call = 16;

std::optional<uint64_t> earlier(std::optional<uint64_t> one, std::optional<uint64_t> other) {
  return one && other ? std::min(one, other) : std::max(one, other);
}

}  // namespace

Scheduler::Scheduler(Supervisor& supervisor, Policy& policy, CallBuffer& buffer, size_t clock)
    : supervisor_(supervisor), policy_(policy), buffer_(buffer), events_(supervisor), threads_(clock) {
  events_.on_exiting = [this](GuestThread& guest, int status) { on_exiting(guest, status); };
  events_.on_process_gone = [this](Pid pid, int status) {
    signals_.after_process_end(pid);
    policy_.process_gone(pid, status);
  };
}

void Scheduler::run() {
  if (!start()) return;
  while (!threads_.all().empty()) {
    if (!queue_.start_round() && !has_deaths_) idle();
    while (const std::optional<size_t> number = next_in_round()) {
      ScheduledThread& thread = *threads_.find(*number);
      // Another thread of the program holds it with ptrace.
      if (thread.guest->is_suspended()) {
        queue_.retry_later(thread.number, std::nullopt, 0);
        continue;
      }
      if (calls_.keeps_stopped(thread)) continue;
      if (thread.state != ScheduledThread::State::ready && !calls_.retry(thread)) continue;
      if (thread.guest == nullptr || thread.state != ScheduledThread::State::ready) continue;
      if (!calls_.keeps_stopped(thread)) run_turn(thread);
    }
    threads_.release_removed();
  }
  events_.reap();
}

// False if the program was killed before its first instruction, which the Supervisor's exit status then says.
bool Scheduler::start() {
  std::optional<ThreadEvent> first = supervisor_.wait();
  while (first && first->kind != ThreadEvent::exec) {
    supervisor_.carry_on(*first);
    first = supervisor_.wait();
  }
  if (!first) return false;
  events_.add(*first->thread);
  queue_.set_running(threads_.add(*first->thread).number);
  signals_.jobs().launched(first->thread->task().pid());
  policy_.program_loaded(*first->thread);
  wakeups_.arm(watch_period, watch_period);
  return true;
}

// Deaths and timers have their effects here, between two turns.
std::optional<size_t> Scheduler::next_in_round() {
  while (std::exchange(has_deaths_, false)) {
    events_.reap();
    calls_.futexes().after_deaths();
    queue_.note_change();
  }
  for (const Pid pid : policy_.fire_timers()) {
    signals_.after_timer(pid);
    queue_.note_change();
  }
  return queue_.next(policy_.now(CLOCK_MONOTONIC));
}

void Scheduler::run_turn(ScheduledThread& thread) {
  Turn turn{thread, policy_.calls_per_turn() + turns_++ % calls_per_turn_spread};
  queue_.note_change();
  policy_.turn_began(*thread.guest);
  for (bool goes_on = true; goes_on;) {
    const bool holds_signals =
        thread.in_string_instruction || (!thread.held.empty() && thread.read_clock() < thread.quiet_until);
    const bool delivers = !holds_signals && thread.fault == 0 && !thread.held.empty();
    if (delivers) signals_.deliver_held(thread);
    set_deadline(turn);
    // A handler's frame would keep the changed mask.
    if (!delivers) thread.mute_timers();
    open_buffer(turn);
    thread.resume();

    std::optional<ThreadEvent> event = events_.next(thread.number);
    for (; event && event->kind == ThreadEvent::wakeup; event = events_.next(thread.number)) {
      signals_.jobs().follow_launched(false);
      const bool has_news = !turn.end && signals_.notice_outside_signals();
      if (has_news || policy_.wants_progress()) Supervisor::interrupt(*thread.guest);
    }
    if (buffering_ != nullptr) close_buffer(turn, *thread.guest);
    thread.unmute_timers(event);
    goes_on = event && handle(turn, *event) && thread.guest != nullptr && !ends_for_stop(turn, *event);
  }
}

// Job control ends a turn at once or, since no count names a place inside a string instruction, after that.
bool Scheduler::ends_for_stop(Turn& turn, const ThreadEvent& event) {
  ScheduledThread& thread = turn.thread;
  if (!signals_.jobs().is_stopped(thread.pid) || thread.fault != 0) return false;
  const process::Registers& registers = thread.task().registers();
  const bool at_call = event.kind == ThreadEvent::syscall_entry ||
                       (registers.syscall_number() >= 0 && process::awaits_restart(registers.result()));
  if (!at_call && is_at_string_instruction(thread.task())) {
    turn.end = thread.read_clock() + 1;
    return false;
  }
  policy_.turn_ended(*thread.guest, !at_call);
  return true;
}

// Returns whether the turn goes on.
bool Scheduler::handle(Turn& turn, const ThreadEvent& event) {
  ScheduledThread& thread = turn.thread;
  if (event.kind != ThreadEvent::signal) thread.lacks_frame = false;
  switch (event.kind) {
    case ThreadEvent::syscall_entry: return on_call(turn);
    case ThreadEvent::varying: policy_.varying(*thread.guest, event.instruction); return true;
    case ThreadEvent::deadline:
      thread.in_string_instruction = false;
      if (!turn.end || thread.read_clock() < *turn.end) return true;
      policy_.turn_ended(*thread.guest, true);
      return false;
    case ThreadEvent::interrupted: policy_.progress_shown(*thread.guest); return true;
    case ThreadEvent::signal: signals_.on_signal(thread, event.info); return true;
    case ThreadEvent::delivered: {
      const std::optional<AddressRange> frame = handler_frame(thread.task());
      thread.lacks_frame = !frame;
      if (frame) policy_.handler_entered(*thread.guest, *frame);
      return true;
    }
    default: return true;
  }
}

bool Scheduler::on_call(Turn& turn) {
  ScheduledThread& thread = turn.thread;
  thread.in_string_instruction = false;
  // A return from a handler is no progress, and the next signal must still wait.
  if (Call::of(thread.task().registers()).traits().replaying != Replaying::sigreturn) thread.quiet_until = 0;
  bool goes_on = calls_.begin(thread, turn.attempt) && thread.call.asked.number != SYS_sched_yield;
  turn.calls_left -= std::min(turn.calls_left, is_quick_call(thread.call.asked.number) ? 1 : weight_of_slow_call);
  // A waker that went on could take its lock back every time, before the woken thread has had a turn.
  if (goes_on && (turn.calls_left == 0 || thread.call.woke_another)) {
    goes_on = !has_deaths_ && !is_contended(thread);
    turn.calls_left = policy_.calls_per_turn();
  }
  if (!goes_on && thread.guest != nullptr) policy_.turn_ended(*thread.guest, false);
  return goes_on;
}

// The schedule must be the same as if every call stopped. So a call does stop if it could end the turn, let a held
// signal through, or matter to a thread that waits. A sandbox must judge every call.
void Scheduler::open_buffer(Turn& turn) {
  ScheduledThread& thread = turn.thread;
  turn.attempt = {};
  const bool may_end = has_deaths_ || is_contended(thread);
  const uint64_t most_calls = may_end ? turn.calls_left - 1 : UINT64_MAX;
  const bool is_plain = thread.held.empty() && thread.muted == 0 && thread.sandbox.is_empty();
  buffer::State* const state = buffer_.open(*thread.guest, is_plain ? most_calls : 0);
  if (state == nullptr) return;
  state->allows_pipes = !queue_.has_parked();
  state->awaited = calls_.futexes().awaited();
  policy_.buffer_opened(*thread.guest, *state);
  buffering_ = &turn;
}

void Scheduler::close_buffer(Turn& turn, GuestThread& guest) {
  buffering_ = nullptr;
  buffer_.close([&](const CallBuffer::Batch& batch) {
    turn.attempt = batch.attempt;
    if (batch.calls == 0) return;
    // As on_call() would have counted them.
    const uint64_t period = policy_.calls_per_turn();
    turn.calls_left = batch.calls < turn.calls_left ? turn.calls_left - batch.calls
                                                    : period - (batch.calls - turn.calls_left) % period;
    turn.thread.in_string_instruction = false;
    turn.thread.quiet_until = 0;
    policy_.buffer_closed(guest, batch);
  });
}

void Scheduler::set_deadline(Turn& turn) {
  ScheduledThread& thread = turn.thread;
  if (!turn.end && is_contended(thread)) turn.end = thread.read_clock() + policy_.turn_length();
  std::optional<uint64_t> signals_due;
  if (!thread.held.empty()) {
    const uint64_t next = thread.read_clock() + 1;
    signals_due = std::max(thread.quiet_until, next);
    // A turn must not end inside a string instruction either.
    if (turn.end) turn.end = std::max(*turn.end, next);
  }
  thread.set_clock_deadline(earlier(turn.end, signals_due));
}

// Deadlines slow the program, so a thread gets one only if something else could want to happen.
bool Scheduler::is_contended(const ScheduledThread& thread) {
  return policy_.next_timer() || queue_.has_rival(thread.number);
}

void Scheduler::on_exiting(GuestThread& guest, int status) {
  if (buffering_ != nullptr && buffering_->thread.guest == &guest) close_buffer(*buffering_, guest);
  policy_.thread_exiting(guest, status);
  has_deaths_ = true;
  ScheduledThread* const thread = threads_.find(guest.number());
  if (thread == nullptr) return;
  calls_.before_exit(*thread);
  signals_.before_exit(*thread);
  queue_.remove(thread->number);
  threads_.remove(*thread);
}

// No thread can go on. All may now wait in the kernel at once, since none runs the program's code.
void Scheduler::idle() {
  const std::optional<uint64_t> due = earlier(policy_.next_timer(), queue_.next_deadline());
  // Many threads would take longer to send there and back than a short wait lasts.
  const bool is_worth_it =
      threads_.all().size() <= few_threads || !due || *due > policy_.now(CLOCK_MONOTONIC) + watch_period;
  std::vector<ScheduledThread*> in_kernel;
  for (const auto& [number, thread] : threads_.all()) {
    if (!is_worth_it) break;
    const Blocking kind = thread->call.waiting.kind;
    if (thread->state != ScheduledThread::State::waiting || kind == Blocking::sleep || kind == Blocking::futex)
      continue;
    if (thread->guest->is_suspended() || signals_.jobs().is_stopped(thread->pid)) continue;
    in_kernel.push_back(thread);
    calls_.let_sleep(*thread);
  }
  const bool expired = sleep_until(due, in_kernel);
  wakeups_.arm(watch_period, watch_period);

  for (const ScheduledThread* thread : in_kernel) {
    if (!events_.has_event(thread->number)) thread->task().interrupt();
  }
  size_t finished = 0;
  for (ScheduledThread* thread : in_kernel) {
    if (calls_.await(*thread)) {
      ++finished;
    } else if (!thread->held.empty()) {
      queue_.wake(thread->number);
    }
  }
  if (expired && finished == 0) policy_.idled_until(*due);
  // Two that finish together are the two ends of a FIFO.
  woken_from_outside_ |= finished == 1 && threads_.all().size() > 1;
}

// Returns whether the time came before anything else happened.
bool Scheduler::sleep_until(std::optional<uint64_t> time, std::span<ScheduledThread* const> in_kernel) {
  const uint64_t now = policy_.now(CLOCK_MONOTONIC);
  const uint64_t end = time ? monotonic_now() + (std::max(*time, now) - now) : UINT64_MAX;
  const auto has_event = [&](const ScheduledThread* thread) { return events_.has_event(thread->number); };
  while (!has_deaths_ && std::ranges::none_of(in_kernel, has_event)) {
    const uint64_t real_now = monotonic_now();
    if (real_now >= end) return true;
    signals_.jobs().follow_launched(true);
    wakeups_.arm(std::min(end - real_now, watch_period), one_millisecond);
    if (!events_.collect() && (signals_.notice_outside_signals() || calls_.futexes().notice_outside_changes())) break;
  }
  return false;
}

}  // namespace tally::replay
