#pragma once

#include "replay/schedule/futexes.h"
#include "replay/schedule/signal_router.h"

namespace tally::replay {

// Makes the program's system calls so that none sleeps in the kernel while another thread runs.
//
// A call that could sleep is made with an interrupt pending, so that the kernel either finishes it at once or gives up.
// If it gives up, the call is taken back, and the thread waits at its entry to try again. Sleeps, timeouts and futexes
// never reach the kernel.
//
// The functions that return bool say whether the call is over, in which case the thread may also have died.
class CallRunner {
 public:
  CallRunner(Policy& policy, ThreadEvents& events, ThreadTable& threads, RunQueue& queue, SignalRouter& signals)
      : policy_(policy), events_(events), threads_(threads), queue_(queue), signals_(signals), futexes_(queue) {}

  // At a `syscall_entry` event. A thread whose call is not over has been put to wait in the queue.
  // `tried` is what the handler in the process has done about it.
  bool begin(ScheduledThread& thread, buffer::Attempt tried);
  // For a thread that is not ready, when the queue comes to it.
  bool retry(ScheduledThread& thread);

  // Likewise for any thread. If job control has stopped its process, puts it to wait for that to end, and returns true.
  bool keeps_stopped(ScheduledThread& thread);

  // For when no thread can go on: lets a waiting thread sleep in the kernel, and follows it once it has been woken.
  void let_sleep(ScheduledThread& thread) { start(thread, true); }
  bool await(ScheduledThread& thread, bool interrupts_at_wakeup = false);

  // At the thread's last stop.
  void before_exit(ScheduledThread& thread);
  Futexes& futexes() { return futexes_; }

 private:
  bool let_deny(ScheduledThread& thread);
  void set_timeout(ScheduledThread& thread);
  bool attempt(ScheduledThread& thread, bool first);
  void wait(ScheduledThread& thread);
  bool try_sleep(ScheduledThread& thread);
  bool try_futex(ScheduledThread& thread, bool first);
  bool is_alone(const CallProgress& call);
  bool try_in_kernel(ScheduledThread& thread);
  void start(ScheduledThread& thread, bool may_sleep);
  void on_exec(ScheduledThread& thread);
  void on_spawn(ScheduledThread& parent, const ThreadEvent& event);
  void release_vfork_parent(ScheduledThread& child);
  bool on_call_exit(ScheduledThread& thread);
  void reenter(ScheduledThread& thread);
  bool has_expired(const ScheduledThread& thread);
  bool answer(ScheduledThread& thread, int64_t result);
  void finish(ScheduledThread& thread, int64_t result);
  void set_ready(ScheduledThread& thread);

  Policy& policy_;
  ThreadEvents& events_;
  ThreadTable& threads_;
  RunQueue& queue_;
  SignalRouter& signals_;
  Futexes futexes_;
};

}  // namespace tally::replay
