// Raw system call results, as a tracer finds them in a register.
#pragma once

#include <cstdint>

namespace tally::process {

constexpr bool is_failure(uint64_t result) { return result >= static_cast<uint64_t>(-4095); }

// ERESTART_RESTARTBLOCK: the kernel will go on with the call through restart_syscall.
constexpr int64_t restart_with_saved_state = -516;

// Whether a signal interrupted the call, and the kernel has yet to restart it or turn the result into EINTR. These are
// ERESTARTSYS, ERESTARTNOINTR, ERESTARTNOHAND and ERESTART_RESTARTBLOCK, which no program ever sees.
constexpr bool awaits_restart(uint64_t result) {
  const uint64_t code = -result;
  return (code >= 512 && code <= 514) || static_cast<int64_t>(result) == restart_with_saved_state;
}

}  // namespace tally::process
