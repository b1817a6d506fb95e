// The system calls that can sleep, and their timeouts.
#pragma once

#include "core/process/task.h"
#include "replay/syscalls/call.h"

namespace tally::replay {

enum class WaitKind : uint8_t {
  none,    // it runs to its end while the others stand still
  kernel,  // only trying it shows whether it can finish
  child,   // likewise, but only a death or a signal can change the answer
  sleep,
  futex,
};

// Looks at the descriptor too, since files never block.
WaitKind wait_kind(const Call& call, process::Task& task);
// Whether the kernel gives up on the call if a signal is pending, even though it could finish.
bool gives_up_early(const Call& call);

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

// A blocking write moves all its bytes, and so does a read with MSG_WAITALL. This is the call for those after `done`.
std::optional<Call> rest_of_transfer(const Call& call, const process::Memory& memory, uint64_t done);

}  // namespace tally::replay
