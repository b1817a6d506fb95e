// Raw system call results, as a tracer finds them in a register.
#pragma once

#include <cstdint>

namespace tally::process {

constexpr bool is_failure(uint64_t result) { return result >= static_cast<uint64_t>(-4095); }

// Whether a signal interrupted the call, and the kernel has yet to restart it or turn the result into EINTR. These are
// ERESTARTSYS, ERESTARTNOINTR, ERESTARTNOHAND and ERESTART_RESTARTBLOCK, which no program ever sees.
constexpr bool awaits_restart(uint64_t result) {
  const uint64_t code = -result;
  return (code >= 512 && code <= 514) || code == 516;
}

}  // namespace tally::process
