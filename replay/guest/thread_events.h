#pragma once

#include <functional>
#include <set>

#include "pmu/translate/supervisor/supervisor.h"

namespace tally::replay {

using pmu::translate::GuestThread;
using pmu::translate::Supervisor;
using pmu::translate::ThreadEvent;

// Sorts a Supervisor's events by thread, so that a controller can wait for one thread at a time, and makes each death
// a single step. A thread can die at any moment, so threads are named by GuestThread::number(), which stays valid.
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
  // Waits until the dying threads have closed their files, cleared their futexes and signalled their parents.
  void reap();

 private:
  struct Queue {
    GuestThread* thread = nullptr;
    Pid pid{};
    bool exiting = false;
    std::deque<ThreadEvent> events;
  };

  void on_gone(size_t number, int status);
  bool is_outlived_by_threads(size_t number) const;

  Supervisor& supervisor_;
  std::map<size_t, Queue> queues_;
  std::map<Pid, std::set<size_t>> processes_;
  std::set<size_t> dying_;
};

}  // namespace tally::replay
