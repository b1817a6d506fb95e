// How a system call waits, and its timeout, as its row describes them.
#pragma once

#include "core/process/task.h"
#include "replay/syscalls/call.h"

namespace tally::replay {

struct Waiting {
  Blocking kind = Blocking::none;  // never `descriptor`
  uint64_t pipe = 0;               // the inode, if the call moves bytes through a pipe
  // The kernel would give up on it if a signal were pending, even though it could finish.
  bool yields_to_signals = false;
};

// Looks at the descriptor too, since files never block.
Waiting waiting_of(const Call& call, Tid caller);

struct Timeout {
  uint64_t nanoseconds = 0;
  std::optional<clockid_t> clock;  // set if it is a time on that clock, and not a duration
  bool valid = true;
};

std::optional<Timeout> timeout_of(const Call& call, const process::Memory& memory);
Call without_timeout(Call call);
// Does to memory what the kernel does when the time is up, and returns the result.
int64_t time_out(const Call& call, const process::Memory& memory);
// For the calls that tell the program how much of their time was left.
void report_time_left(const Call& call, const process::Memory& memory, uint64_t nanoseconds, int64_t result);

// For a call that has waited, and has just been made anew: the result that it would have had if it had slept
// throughout.
int64_t result_after_wait(const Call& call, int64_t result);

// A blocking write moves all its bytes, and so does a read with MSG_WAITALL. This is the call for those after `done`.
std::optional<Call> rest_of_transfer(const Call& call, const process::Memory& memory, uint64_t done);

}  // namespace tally::replay
