#include "replay/guest/signals.h"

#include <unistd.h>

#include "core/error.h"
#include "core/process/status.h"
#include "core/signals.h"

namespace tally::replay {

SignalState SignalState::of(Tid tid) {
  const process::Status status(tid);
  // Taking an unreadable file for an empty one would discard signals that the program handles.
  if (!status.field("SigCgt") && ::getpgid(raw(tid)) >= 0) {
    throw Error(fmt::format("cannot read /proc/{}/status", tid), "check that /proc is mounted, and raise ulimit -n");
  }
  return {status.signals("SigPnd") | status.signals("ShdPnd"), status.signals("SigBlk"), status.signals("SigIgn"),
          status.signals("SigCgt")};
}

bool SignalState::ignores(int signal) const {
  constexpr uint64_t by_default = signal_bit(SIGCHLD) | signal_bit(SIGCONT) | signal_bit(SIGURG) | signal_bit(SIGWINCH);
  return ((ignored | (by_default & ~caught)) & signal_bit(signal)) != 0;
}

bool SignalState::stops_on(int signal) const {
  constexpr uint64_t by_default = signal_bit(SIGSTOP) | signal_bit(SIGTSTP) | signal_bit(SIGTTIN) | signal_bit(SIGTTOU);
  return (by_default & ~caught & ~ignored & signal_bit(signal)) != 0;
}

bool is_fault(const siginfo_t& info) {
  constexpr uint64_t faults =
      signal_bit(SIGSEGV) | signal_bit(SIGBUS) | signal_bit(SIGILL) | signal_bit(SIGFPE) | signal_bit(SIGTRAP);
  constexpr int from_perf_event = 6;  // TRAP_PERF
  if (info.si_signo == SIGTRAP && info.si_code == from_perf_event) return false;
  return info.si_code > 0 && (faults & signal_bit(info.si_signo)) != 0;
}

bool has_sender(const siginfo_t& info) {
  const bool from_program = info.si_code == SI_QUEUE || info.si_code == SI_ASYNCIO || info.si_code == SI_ASYNCNL;
  return info.si_code == SI_USER || info.si_code == SI_TKILL || info.si_code == SI_MESGQ || from_program ||
         (info.si_signo == SIGCHLD && info.si_code > 0 && info.si_code != SI_KERNEL);
}

}  // namespace tally::replay
