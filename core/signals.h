#pragma once

#include <csignal>
#include <cstdint>

namespace tally {

// A signal's place in the kernel's masks.
constexpr uint64_t signal_bit(int signal) { return uint64_t{1} << (signal - 1); }

// Whether a POSIX timer or an interval timer raised it.
inline bool is_from_timer(const siginfo_t& info) {
  const bool interval_timer = info.si_signo == SIGALRM || info.si_signo == SIGVTALRM || info.si_signo == SIGPROF;
  return info.si_code == SI_TIMER || (info.si_code == SI_KERNEL && interval_timer);
}

}  // namespace tally
