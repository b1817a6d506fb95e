// Runs the threads and processes of a program one at a time, in turns.
//
// No thread sleeps in the kernel while another runs, since the moment at which it woke would depend on the host. Only
// when no thread can go on do they all wait in the kernel, for the outside world.
//
// The RunQueue says whose turn it is, the CallRunner makes the system calls, and the SignalRouter delivers the signals.
#pragma once

#include "replay/guest/wakeup_timer.h"
#include "replay/schedule/call_runner.h"

namespace tally::replay {

class Scheduler {
 public:
  // The Supervisor must report every system call. Turns are measured on its clock number `clock`.
  Scheduler(Supervisor& supervisor, Policy& policy, CallBuffer& buffer, size_t clock);

  // To the end of the program.
  void run();
  // Whether input from outside has ended a wait of several threads, and so may have changed their order.
  bool was_woken_from_outside() const { return woken_from_outside_; }

 private:
  struct Turn {
    ScheduledThread& thread;
    uint64_t calls_left = 0;
    std::optional<uint64_t> end;  // on its clock; set once something else could want to happen
    buffer::Attempt attempt;      // at the call for which the thread has stopped
  };

  bool start();
  std::optional<size_t> next_in_round();
  void run_turn(ScheduledThread& thread);
  bool handle(Turn& turn, const ThreadEvent& event);
  bool ends_for_stop(Turn& turn, const ThreadEvent& event);
  bool on_call(Turn& turn);
  void open_buffer(Turn& turn);
  void close_buffer(Turn& turn, GuestThread& guest);
  void set_deadline(Turn& turn);
  bool is_contended(const ScheduledThread& thread);
  void on_exiting(GuestThread& guest, int status);
  void idle();
  bool sleep_until(std::optional<uint64_t> time, std::span<ScheduledThread* const> in_kernel);

  Supervisor& supervisor_;
  Policy& policy_;
  CallBuffer& buffer_;
  ThreadEvents events_;
  ThreadTable threads_;
  RunQueue queue_;
  SignalRouter signals_{policy_, events_, threads_, queue_};
  CallRunner calls_{policy_, events_, threads_, queue_, signals_};
  WakeupTimer wakeups_;
  Turn* buffering_ = nullptr;  // while its thread runs with the buffer open
  uint64_t turns_ = 0;
  bool has_deaths_ = false;  // that have yet to be reaped
  bool woken_from_outside_ = false;
};

}  // namespace tally::replay
