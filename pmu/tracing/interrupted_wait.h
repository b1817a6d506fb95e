// Hides a tracer from the system calls that the kernel never restarts.
//
// epoll_wait, sigtimedwait, semop and calls on a socket that has a timeout fail with EINTR whenever their thread is
// woken, even if no handler runs. Untraced, that hardly happens. Under a tracer it happens at each interrupt, and at
// each signal that the program ignores. So the call is made again, with its arguments unchanged, and the tracer ends it
// when its first timeout is due. x86-64 only: Arm's kernel settles on EINTR before the tracer is told.
#pragma once

#include <optional>
#include <vector>

#include "core/process/seccomp.h"
#include "core/process/task.h"

namespace tally::pmu {

// The calls whose entry must be seen, to learn when their timeouts began. Those on sockets are too many to stop at,
// so this has setsockopt instead: once sets_socket_timeout(), a driver should show every entry in that process.
std::vector<process::SeccompRule> timed_wait_syscalls();
bool sets_socket_timeout(const process::Registers& call);

// If a running thread is asleep in such a call, and it has a timeout: where it will return to. Nothing tells how long
// it has slept already, so it is best left alone.
std::optional<Address> asleep_in_timed_wait(process::Task& task);

// One for each thread.
class InterruptedWait {
 public:
  // At each entry to a system call that the driver sees. It must see the one that follows hide_wakeup(), and its exit.
  void call_entered(const process::Registers& call);
  // At any stop for a signal or an interrupt, and at each exit from a call that the driver sees. If such a call has
  // just failed with EINTR, it gets the result of a timeout or, if that is not yet due, ERESTARTNOHAND: the kernel
  // then makes it again or, if a handler runs, fails it after all. Returns true in the second case.
  bool hide_wakeup(process::Task& task);
  // When a handler is entered, or a call has returned for good.
  void call_ended() { *this = {}; }

  // While the call is being made again: when the thread must be interrupted. See Tracer::interrupt_at().
  std::optional<uint64_t> deadline() const { return restarting_ ? std::nullopt : deadline_; }

 private:
  bool is_current(const process::Registers& registers) const;

  long number_ = -1;
  Address sp_;
  uint64_t start_ = 0;
  std::optional<uint64_t> deadline_;
  bool restarting_ = false;
};

}  // namespace tally::pmu
