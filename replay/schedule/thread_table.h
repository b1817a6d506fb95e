#pragma once

#include "replay/guest/thread_events.h"
#include "replay/schedule/sandbox.h"
#include "replay/schedule/waits.h"

namespace tally::replay {

// A system call in progress.
struct CallProgress {
  Call asked;
  Call made;  // as the policy changed it
  Waiting waiting;
  std::optional<uint64_t> deadline;
  bool is_overdue = false;  // its deadline had passed before it began
  uint64_t transferred = 0;
  bool signalled = false;     // a signal is pending for real, so the kernel's answer is final
  bool woke_another = false;  // through a futex, or by ending a vfork
  Address own_pc;             // while the kernel is shown another
};

// What the scheduler knows of one thread.
struct ScheduledThread {
  enum class State : uint8_t { ready, waiting, vforking };

  size_t number = 0;
  Pid pid{};
  GuestThread* guest = nullptr;  // null once it is exiting
  size_t clock = 0;              // the Supervisor's, on which turns are measured
  State state = State::ready;
  CallProgress call;
  std::optional<size_t> vfork_parent;  // which waits for this thread to exec or end
  Address cleared_tid;                 // the kernel clears this word when it ends

  bool may_have_signal = false;  // pending in the kernel, since it last tried its call
  std::vector<siginfo_t> held;   // taken from the kernel, and not yet delivered
  int fault = 0;                 // to be passed to the next resume
  uint64_t quiet_until = 0;      // timers' signals are held until the clock reads this
  uint64_t fast_timers = 0;      // the signals of timers that it has taken since its last other event
  uint64_t muted = 0;            // those that mute_timers() has blocked
  bool in_string_instruction = false;
  bool has_clock_deadline = false;
  bool lacks_frame = false;  // its last event was the delivery of a signal, and no handler began
  bool owes_stop = false;    // its process is stopping, and the kernel has yet to see this thread do so
  uint64_t forged = 0;       // the signals that the program has queued for it with the code of a fault
  Sandbox sandbox;

  process::Task& task() const { return guest->task(); }
  uint64_t read_clock() const { return guest->supervisor().clock(*guest, clock); }
  void set_clock_deadline(std::optional<uint64_t> value);
  // A timer can fire again before a resumed thread has run one instruction. Blocking its signal until the thread's next
  // event lets the thread get on, and loses nothing, since the kernel merges such signals anyway.
  void mute_timers();
  void unmute_timers(const std::optional<ThreadEvent>& event);
  // Delivers its fault, if it has one.
  void resume() { guest->supervisor().resume(*guest, std::exchange(fault, 0)); }
};

// The living threads, in order of creation.
class ThreadTable {
 public:
  using Threads = std::map<size_t, ScheduledThread*>;

  explicit ThreadTable(size_t clock) : clock_(clock) {}

  ScheduledThread& add(GuestThread& guest);
  // References to the thread stay valid until release_removed().
  void remove(ScheduledThread& thread);
  void release_removed() { removed_.clear(); }

  ScheduledThread* find(size_t number) const;
  const Threads& all() const { return all_; }
  // None if the process is not the program's.
  const Threads& of_process(Pid pid) const;
  ScheduledThread* find_in_process(Pid pid, Tid tid) const;

 private:
  size_t clock_;
  std::map<size_t, std::unique_ptr<ScheduledThread>> owned_;
  std::vector<std::unique_ptr<ScheduledThread>> removed_;
  Threads all_;
  std::map<Pid, Threads> by_process_;
};

}  // namespace tally::replay
