#pragma once

#include "replay/schedule/job_control.h"
#include "replay/schedule/policy.h"

namespace tally::replay {

// Takes signals from the kernel, holds them for the thread that is to get them, and delivers them at moments that a
// count names. A thread that stands still cannot report a signal, so this also wakes those that may have one.
class SignalRouter {
 public:
  SignalRouter(Policy& policy, ThreadEvents& events, ThreadTable& threads, RunQueue& queue)
      : policy_(policy), events_(events), threads_(threads), queue_(queue) {}

  JobControl& jobs() { return jobs_; }

  // For a `signal` event. The thread can be dead afterwards.
  void on_signal(ScheduledThread& thread, siginfo_t info);
  void deliver_held(ScheduledThread& thread);

  // Each of these may have made a signal pending.
  void after_signalling_call(ScheduledThread& caller);
  void after_timer(Pid pid);
  void after_process_end(Pid pid);
  void alert_all() { alert(threads_.all()); }
  // At a thread's last stop, while its parent can still be found.
  void before_exit(const ScheduledThread& thread);
  // Returns whether a waiting thread has turned out to have a signal that none of the above explains.
  bool notice_outside_signals();

 private:
  ScheduledThread& recipient(ScheduledThread& thread, const siginfo_t& info);
  ThreadTable::Threads targets_of(const ScheduledThread& caller) const;
  void alert(const ThreadTable::Threads& likely);

  Policy& policy_;
  ThreadEvents& events_;
  ThreadTable& threads_;
  RunQueue& queue_;
  JobControl jobs_{events_, threads_, queue_};
  std::map<Pid, Pid> parents_;  // of the processes that have lost a thread
  size_t next_to_check_ = 0;    // for signals from outside
};

}  // namespace tally::replay
