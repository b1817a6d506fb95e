// SIGSTOP, Ctrl-Z and SIGCONT. The kernel really stops the process, so that its parent and its terminal see all that
// they would natively. But a tracer can resume a stopped thread, and it is the scheduler that gives those no turns.
#pragma once

#include "replay/schedule/run_queue.h"
#include "replay/schedule/suspension.h"
#include "replay/schedule/thread_table.h"

namespace tally::replay {

class JobControl {
 public:
  JobControl(ThreadEvents& events, ThreadTable& threads, RunQueue& queue)
      : events_(events), threads_(threads), queue_(queue) {}

  void launched(Pid pid);
  bool is_stopped(Pid pid) const { return stopped_.contains(pid); }

  // At a `signal` event whose action is to stop the process: delivers it. The thread can die meanwhile.
  void deliver_stop(ScheduledThread& thread, int signal);

  // A thread has taken SIGCONT.
  void resume(Pid pid);
  // Resumes the processes that have it pending, and returns whether there were any.
  bool notice_continued();
  void forget(Pid pid);
  // To be called now and then. It stops Tally too, if the shell should see the job stop.
  void follow_launched(bool is_idle);

 private:
  void stop(const ScheduledThread& first, int signal);
  void wake(const ScheduledThread& thread);

  ThreadEvents& events_;
  ThreadTable& threads_;
  RunQueue& queue_;
  std::map<Pid, int> stopped_;  // with the signal
  Pid launched_{};
  std::optional<Suspension> suspension_;  // while that lives
};

}  // namespace tally::replay
