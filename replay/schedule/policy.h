#pragma once

#include "replay/buffer/call_buffer.h"
#include "replay/guest/thread_events.h"
#include "replay/syscalls/call.h"

namespace tally::replay {

// What a Scheduler leaves to its user: the length of turns, the time, and what to make of each event. No other thread
// runs the program's code during any of these calls.
class Policy {
 public:
  virtual ~Policy() = default;

  // On the scheduler's clock.
  virtual uint64_t turn_length() = 0;
  // A thread that polls the kernel in a loop runs few instructions for the time that it takes. So a turn also ends
  // after this many quick calls, or fewer of those that always stop.
  virtual uint64_t calls_per_turn() = 0;
  // The time that the program sees, in nanoseconds.
  virtual uint64_t now(clockid_t clock) = 0;
  // Every thread has waited, and nothing has happened, until this time on CLOCK_MONOTONIC.
  virtual void idled_until(uint64_t /*time*/) {}
  // For timers that the policy keeps itself: when the next is due, and the processes whose timers have just expired.
  virtual std::optional<uint64_t> next_timer() { return std::nullopt; }
  virtual std::vector<Pid> fire_timers() { return {}; }
  // The id by which the program knows a thread.
  virtual int visible_id(Tid tid) { return raw(tid); }

  virtual void program_loaded(GuestThread& thread) = 0;
  virtual void spawned(GuestThread& parent, GuestThread& child, const Call& call) = 0;
  virtual void varying(GuestThread& thread, Bytes instruction) = 0;

  // May answer the call, or change what the kernel is asked.
  virtual std::optional<int64_t> call_entered(GuestThread& thread, Call& call) = 0;
  // Other threads will run before the call finishes. It is at its entry.
  virtual void call_blocked(GuestThread& /*thread*/, const Call& /*call*/) {}
  // The call has been sleeping in the kernel for some time, since nothing else could run.
  virtual void call_lasts(GuestThread& /*thread*/) {}
  // `call` is as the program made it. The result is in the registers, and may be changed.
  virtual void call_finished(GuestThread& thread, const Call& call) = 0;
  // The thread is about to run, and may make calls that the three above do not see. The second comes at its next event.
  virtual void buffer_opened(GuestThread& /*thread*/, buffer::State& /*state*/) {}
  virtual void buffer_closed(GuestThread& thread, const CallBuffer::Batch& batch) = 0;

  virtual void turn_began(GuestThread& /*thread*/) {}
  // The thread still lives. It stands at a call or, if `preempted`, anywhere.
  virtual void turn_ended(GuestThread& /*thread*/, bool /*preempted*/) {}

  // Asked now and then while a thread runs. If so, the thread is stopped wherever it is, shown, and then goes on.
  virtual bool wants_progress() { return false; }
  virtual void progress_shown(GuestThread& /*thread*/) {}

  // A signal has reached a thread, though another may get it.
  virtual void signal_arrived(GuestThread& /*thread*/, siginfo_t& /*info*/) {}
  // The thread will get this signal before its next instruction. With `faulted`, that instruction has raised it.
  virtual void signal_due(GuestThread& /*thread*/, const siginfo_t& /*info*/, bool /*faulted*/) {}
  virtual void handler_entered(GuestThread& /*thread*/, AddressRange /*frame*/) {}

  virtual void thread_exiting(GuestThread& /*thread*/, int /*status*/) {}
  virtual void process_gone(Pid /*pid*/, int /*status*/) {}
};

}  // namespace tally::replay
