#include "pmu/translate/supervisor/interceptors/user_dispatch.h"

#include <sys/prctl.h>
#include <sys/syscall.h>

#include "pmu/translate/architecture.h"
#include "pmu/translate/supervisor/guest_thread.h"

namespace tally::pmu::translate {

std::vector<process::SeccompRule> UserDispatch::syscalls() const { return {{SYS_prctl}}; }

Verdict UserDispatch::entered(InterceptedThread& thread, Syscall& call) {
  process::Task& task = thread.task();
  const auto setting = settings_.find(&thread);
  // As in the kernel, the address that counts is the one after the instruction.
  const Address pc = task.registers().pc();
  if (setting != settings_.end() && !setting->second.exempt.contains(pc)) {
    const Address selector = setting->second.selector;
    if (!selector || task.memory().read_value<uint8_t>(selector) != SYSCALL_DISPATCH_FILTER_ALLOW) {
      constexpr int sys_user_dispatch = 2;
      siginfo_t info{};
      info.si_signo = SIGSYS;
      info.si_code = sys_user_dispatch;
      info.si_call_addr = reinterpret_cast<void*>(pc.value);
      info.si_syscall = static_cast<int>(call.number);
      info.si_arch = seccomp_architecture;
      GuestThread::of(thread).raise(info);
      // The handler finds the call's number where its result would be.
      return Verdict::answer_with(call.number);
    }
  }
  const bool configures =
      call.number == SYS_prctl && static_cast<int>(call.arguments[0]) == PR_SET_SYSCALL_USER_DISPATCH;
  return configures ? configure(thread, call) : Verdict{};
}

Verdict UserDispatch::configure(InterceptedThread& thread, const Syscall& call) {
  const auto [option, mode, offset, length, selector, unused] = call.arguments;
  if (mode == PR_SYS_DISPATCH_OFF && (offset | length | selector) == 0) {
    settings_.erase(&thread);
    return Verdict::answer_with(0);
  }
  if (mode != PR_SYS_DISPATCH_ON || (offset != 0 && offset + length <= offset)) return Verdict::answer_with(-EINVAL);
  if (static_cast<int64_t>(selector) < 0) return Verdict::answer_with(-EFAULT);
  settings_[&thread] = {{{offset}, {offset + length}}, {selector}};
  GuestThread::of(thread).show_all_syscalls();
  return Verdict::answer_with(0);
}

}  // namespace tally::pmu::translate
