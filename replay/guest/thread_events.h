#pragma once

#include <functional>

#include "pmu/translate/supervisor/supervisor.h"

namespace tally::replay {

using pmu::translate::GuestThread;
using pmu::translate::Supervisor;
using pmu::translate::ThreadEvent;

// Lets a controller wait for one thread at a time, and makes each death a single step. Threads can die whenever the
// kernel pleases, so they are named by GuestThread::number(), which stays valid.
class ThreadEvents {
 public:
  explicit ThreadEvents(Supervisor& supervisor) : supervisor_(supervisor) {}

  // Called at each thread's last stop, with its wait status.
  std::function<void(GuestThread&, int)> on_exiting = [](GuestThread&, int) {};
  // Called once the last thread of a process has gone.
  std::function<void(Pid, int)> on_process_gone = [](Pid, int) {};

  void add(GuestThread& thread);
  // Null once it has begun to exit.
  GuestThread* find(size_t number) const;

  // The thread's next event, or a wakeup. Nothing if it has died, and then the death has had all its effects.
  std::optional<ThreadEvent> next(size_t number);
  // Waits for one event of any thread, and keeps it for next(). False if it was a wakeup.
  bool collect();
  bool has_event(size_t number) const;

  // Says that every thread of a process is about to die.
  void expect_exit(Pid pid);
  // Waits until the dying have closed their files, cleared their futexes and signalled their parents.
  void reap();

 private:
  struct Queue {
    GuestThread* thread = nullptr;
    Pid pid{};
    bool dying = false;
    bool exiting = false;
    std::deque<ThreadEvent> events;
  };

  bool outlived_by_threads(const Queue& queue) const;

  Supervisor& supervisor_;
  std::map<size_t, Queue> queues_;
};

}  // namespace tally::replay
