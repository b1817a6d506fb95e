#include "pmu/tracing/namespace_init.h"

#include <sys/prctl.h>
#include <sys/syscall.h>

#include "core/process/remote_syscalls.h"
#include "core/process/status.h"
#include "core/signals.h"

namespace tally::pmu {

bool has_survived_own_fault(const process::Task& task, const siginfo_t& info) {
  constexpr uint64_t faults =
      signal_bit(SIGSEGV) | signal_bit(SIGBUS) | signal_bit(SIGILL) | signal_bit(SIGFPE) | signal_bit(SIGTRAP);
  if (info.si_code <= 0 || info.si_signo <= 0 || (faults & signal_bit(info.si_signo)) == 0) return false;
  const process::Status status(task.tid());
  const uint64_t not_fatal = status.signals("SigCgt") | status.signals("SigIgn") | status.signals("SigBlk");
  return status.field("NStgid").value_or("").ends_with("\t1") && (not_fatal & signal_bit(info.si_signo)) == 0;
}

// One SIGSEGV ends even such a process: that for a selector of system-call user dispatch which cannot be read.
void end_by_fault(process::Tracer& tracer, process::Task& task, Address instruction) {
  constexpr uint64_t unmapped = 1;
  process::RemoteSyscalls remote(tracer, task, instruction);
  if (remote.call(SYS_prctl, {PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0, 0, unmapped}) != 0) {
    ::kill(raw(task.pid()), SIGKILL);
  }
  remote.call(SYS_getpid, {});
}

}  // namespace tally::pmu
