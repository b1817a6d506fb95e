#pragma once

#include <sys/syscall.h>

#include "pmu/translate/architecture.h"

namespace tally::pmu::translate {

// Turns down the two kernel features that cannot work in translated code, as an older kernel would. Programs do without
// both. A restartable sequence names addresses that are never run, and a shadow stack rejects translated returns.
class MissingFeatures final : public SyscallInterceptor {
 public:
  std::vector<process::SeccompRule> syscalls() const override {
    std::vector<process::SeccompRule> rules = register_syscalls();
    rules.push_back({SYS_rseq});
    return rules;
  }

  Verdict entered(InterceptedThread& /*thread*/, Syscall& call) override {
    if (call.number == SYS_rseq) return Verdict::answer_with(-ENOSYS);
    return enables_shadow_stack(call) ? Verdict::answer_with(-ENOTSUP) : Verdict{};
  }
};

}  // namespace tally::pmu::translate
