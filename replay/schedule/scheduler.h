// Runs the threads and processes of a program one at a time, in turns.
//
// No thread sleeps in the kernel while another runs, since the moment at which it woke would depend on the host. A call
// that could sleep is made with an interrupt pending, so that the kernel either finishes it at once or gives up. If it
// gives up, the call is taken back, and the thread waits at its entry to try again on its next turn. Sleeps, timeouts
// and futexes are kept here. Only when no thread can go on do they all wait in the kernel, for the outside world.
//
// scheduler.cc has the turns, scheduler_calls.cc the system calls and scheduler_signals.cc the signals.
#pragma once

#include "replay/guest/wakeup_timer.h"
#include "replay/schedule/futexes.h"
#include "replay/schedule/policy.h"
#include "replay/schedule/waits.h"

namespace tally::replay {

class Scheduler {
 public:
  // The machine reports every system call. Turns are measured on its clock number `clock`.
  Scheduler(Supervisor& supervisor, Policy& policy, size_t clock);

  // To the end of the program.
  void run();
  // Whether input from outside has ended a wait of several threads, and so may have changed their order.
  bool was_woken_from_outside() const { return woken_from_outside_; }

 private:
  enum class State : uint8_t { ready, waiting, vforking };

  // A system call in progress.
  struct Progress {
    Call asked;
    Call made;  // as the policy changed it
    WaitKind kind = WaitKind::none;
    std::optional<uint64_t> deadline;
    uint64_t transferred = 0;
    bool signalled = false;  // a signal is pending for real, so the kernel's answer is final
  };

  struct ScheduledThread {
    size_t number = 0;
    GuestThread* thread = nullptr;  // null once it is exiting
    State state = State::ready;
    Progress call;
    size_t vfork_child = 0;
    uint64_t signals_seen = 0;
    std::vector<siginfo_t> held;
    int fault = 0;             // to be passed to the next resume
    uint64_t quiet_until = 0;  // timers' signals wait for the clock to read this
    bool has_deadline = false;
    bool finishing_instruction = false;
  };

  // scheduler.cc
  ScheduledThread& add(GuestThread& thread);
  bool take_turn(ScheduledThread& runner);
  void run_turn(ScheduledThread& runner);
  bool handle(ScheduledThread& runner, const ThreadEvent& event);
  void set_deadline(ScheduledThread& runner);
  bool is_contended(const ScheduledThread& runner);
  bool may_go_on(const ScheduledThread& runner) const;
  void on_exiting(GuestThread& thread, int status);
  void release_vfork_parent(size_t child);
  void idle();
  bool sleep_until(std::optional<uint64_t> time, std::span<ScheduledThread* const> in_kernel);

  // scheduler_calls.cc
  bool on_call(ScheduledThread& runner);
  void set_timeout(ScheduledThread& runner);
  bool try_call(ScheduledThread& runner);
  bool try_sleep(ScheduledThread& runner);
  bool try_futex(ScheduledThread& runner, bool first);
  bool try_in_kernel(ScheduledThread& runner);
  void start_call(ScheduledThread& runner, bool may_sleep);
  bool await_call(ScheduledThread& runner, bool impatient = false);
  bool on_call_exit(ScheduledThread& runner);
  void reenter(ScheduledThread& runner);
  bool has_expired(const ScheduledThread& runner);
  bool answer(ScheduledThread& runner, int64_t result);
  void finish_call(ScheduledThread& runner, int64_t result);

  // scheduler_signals.cc
  void on_signal(ScheduledThread& runner, siginfo_t info);
  ScheduledThread& recipient(ScheduledThread& runner, const siginfo_t& info);
  bool is_ours(Pid pid) const;
  void send_held(ScheduledThread& runner);
  void after_signalling(const Call& call);
  bool notice_outside_signals();

  Supervisor& supervisor_;
  Policy& policy_;
  size_t clock_;
  ThreadEvents events_;
  WakeupTimer wakeups_;
  Futexes futexes_;
  std::list<ScheduledThread> runners_;
  size_t living_ = 0;
  uint64_t signals_sent_ = 0;  // counts whatever may have made a signal pending
  uint64_t turns_ = 0;
  bool has_deaths_ = false;
  bool woken_from_outside_ = false;

  // Of the current turn.
  std::optional<uint64_t> turn_end_;
  uint64_t calls_left_ = 0;
};

}  // namespace tally::replay
