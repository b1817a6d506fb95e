// The descriptor of a virtual event is the reading end of a pipe, and Tally has the other end. So the kernel sees to
// dup, fork, exec and close; a byte in the pipe wakes poll, and sends the signal that O_ASYNC asks for, with the owner
// and siginfo that perf would use. Reads and ioctls never reach the pipe.
#pragma once

#include <string>

#include "core/fd.h"
#include "core/types.h"

namespace tally::pmu::vpmu {

class EventPipe {
 public:
  // From either end of a pipe that the thread has just made. It is empty if the thread has died.
  EventPipe(Tid tid, int descriptor);
  EventPipe() = default;

  explicit operator bool() const { return static_cast<bool>(handle_); }
  uint64_t inode() const { return inode_; }
  // Whether no process has the reading end any more.
  bool is_closed() const;
  bool is_ready() const { return is_ready_; }

  // Both send the signal. The first also makes the descriptor ready, until clear().
  void wake();
  void signal();
  void clear();
  // From now on poll gives POLLHUP.
  void hang_up() { writer_.reset(); }

 private:
  Fd reopen(int access) const;
  void replace_contents(bool sends_signal);

  Fd handle_;  // neither a reader nor a writer
  Fd writer_;
  uint64_t inode_ = 0;
  bool is_ready_ = false;
};

}  // namespace tally::pmu::vpmu
