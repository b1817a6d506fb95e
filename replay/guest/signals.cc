#include "replay/guest/signals.h"

#include <ucontext.h>

#include "core/process/status.h"

namespace tally::replay {

SignalState SignalState::of(Tid tid) {
  const process::Status status(tid);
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
  return info.si_code > 0 && (faults & signal_bit(info.si_signo)) != 0;
}

bool is_from_timer(const siginfo_t& info) {
  const bool interval_timer = info.si_signo == SIGALRM || info.si_signo == SIGVTALRM || info.si_signo == SIGPROF;
  return info.si_code == SI_TIMER || (info.si_code == SI_KERNEL && interval_timer);
}

bool has_sender(const siginfo_t& info) {
  return info.si_code == SI_USER || info.si_code == SI_TKILL || info.si_code == SI_QUEUE || info.si_signo == SIGCHLD;
}

std::optional<AddressRange> handler_frame(process::Task& task) {
  const user_regs_struct& registers = task.registers().raw;
  // A handler's third argument is the context, which follows its return address.
  const Address context{registers.rdx};
  if (context.value != registers.rsp + sizeof(uint64_t) || registers.rax != 0) return std::nullopt;

  // The floating-point state comes last, and gives its size in the bytes that FXSAVE leaves to software.
  constexpr uint64_t legacy_size = 512;
  constexpr uint64_t extended_size_at = 468;
  const auto state = task.memory().read_value<Address>(context + offsetof(ucontext_t, uc_mcontext.fpregs));
  if (!state || *state < context) return std::nullopt;
  const uint64_t size = task.memory().read_value<uint32_t>(*state + extended_size_at).value_or(0);
  return AddressRange{{registers.rsp}, *state + std::max(size, legacy_size)};
}

}  // namespace tally::replay
