// The ptrace event loop, without its races: a new thread is reported together with its parent, job control is handled
// inside, and an exec from any thread looks the same.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <vector>

#include "core/error.h"
#include "core/process/launch.h"
#include "core/process/orphans.h"
#include "core/process/task.h"
#include "core/process/waiter.h"

namespace tally::process {

struct Stop {
  enum Kind {
    signal,       // `number` is about to be delivered; pass it to resume() or it is discarded
    syscall,      // an entry or exit, after Resume::to_syscall
    seccomp,      // a filter asked for the tracer at a system call's entry
    spawned,      // fork, vfork or clone made `child`, which is stopped too; the parent is still inside the call
    exec,         // a new program is loaded; the task is still inside the call
    exiting,      // the last stop, which a killed task may skip; `number` is the wait status
    gone,         // not a stop: the task is dead, and stays valid only until the next wait; `number` as above
    interrupted,  // by Task::interrupt(), or by job control
    wakeup,       // no task: a signal to this process broke the wait (see stop_request.h)
  };

  Kind kind = wakeup;
  Task* task = nullptr;
  int number = 0;
  Task* child = nullptr;
  bool vfork = false;  // the parent will sleep until `child` execs or exits
};

Error killed_before_start(int exit_status);

// Follows a process and all that it spawns. One thread makes every call, as ptrace demands.
class Tracer {
 public:
  Tracer() = default;
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  // Kills what was launched and still lives.
  ~Tracer();

  // Releases `child` and returns it at its exec stop. It dies if we do, so that it never runs on half-instrumented.
  // Once it has ended, waiting carries out its Command::orphans.
  Task& launch(Child& child);
  // Returns every thread of a running process, stopped, apart from those that `spare` chooses. They are traced too, but
  // are not disturbed.
  std::vector<Task*> attach(Pid pid, const std::function<bool(Task&)>& spare = {});
  // Lets a stopped task go, and forgets it.
  void detach(Task& task, int signal = 0);

  // The next stop of any task; nothing once all have gone.
  std::optional<Stop> wait();
  // Likewise, but nothing if no stop is ready.
  std::optional<Stop> poll();
  // The next stop of one task. Those of others are kept for later, and so is the news of this one's death, for which
  // this returns nothing.
  std::optional<Stop> wait_for(Task& task);
  // Hands back a stop, so that wait() returns it again.
  void put_back(const Stop& stop) { ready_.push_front(stop); }
  // Interrupts a task at a time of monotonic_now(), unless it stops before then. Of several times, the earliest holds.
  void interrupt_at(Task& task, uint64_t time);
  // From that time on, wait() gives Stop::wakeup sooner than block.
  void set_wakeup(std::optional<uint64_t> time) { wakeup_ = time; }

  std::vector<Task*> tasks() const;
  // The wait status of the launched or attached process, once it has gone.
  std::optional<int> root_status() const { return root_status_; }

 private:
  void seize_threads(Pid pid, const std::function<bool(Task&)>& spare);
  Task& add(Pid pid, Tid tid, std::shared_ptr<Memory> memory);
  // Waits for one report from the kernel and queues what it means. False if a signal interrupted the wait, or
  // with WNOHANG if there is none.
  bool pump(int options = 0);
  // Does what is due, and returns when something will next be.
  std::optional<uint64_t> meet_deadlines();
  void cancel_alarm(Task& task);
  std::unique_ptr<Task> forget(Tid tid);
  bool is_held_up(const Task& task) const;
  void interpret(Task& task, int status);
  void interpret_event(Task& task, int event, int signal);
  void report_spawn(Task& parent, int event);
  void report_exec(Task& leader);
  void retire(Tid tid, int status);
  void kill_all() const;

  std::map<Tid, std::unique_ptr<Task>> tasks_;
  std::deque<Stop> ready_;
  std::map<Tid, int> early_;  // reports from threads whose creation the parent has yet to tell us of
  std::vector<std::unique_ptr<Task>> dead_;
  std::set<std::pair<Pid, Tid>> exiting_;  // those that have reached their last stop
  std::set<std::pair<uint64_t, Task*>> alarms_;
  std::optional<uint64_t> wakeup_;
  Waiter waiter_;
  Orphans orphan_policy_{};
  std::optional<OrphanWatch> orphans_;  // once the launched process has gone
  Pid root_{};
  bool launched_ = false;
  std::optional<int> root_status_;
};

}  // namespace tally::process
