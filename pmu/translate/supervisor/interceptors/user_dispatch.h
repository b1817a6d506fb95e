// Syscall user dispatch (PR_SET_SYSCALL_USER_DISPATCH), with which Wine and others have SIGSYS raised for system calls
// that are made from outside a range of addresses. The kernel would test addresses in the code cache, so it is not
// told.
#pragma once

#include <map>

#include "pmu/tracing/interceptor.h"

namespace tally::pmu::translate {

class UserDispatch final : public SyscallInterceptor {
 public:
  std::vector<process::SeccompRule> syscalls() const override;
  bool wants_all(InterceptedThread& thread) const override { return settings_.contains(&thread); }
  Verdict entered(InterceptedThread& thread, Syscall& call) override;
  // A setting passes neither to a child nor to the next program.
  void program_loaded(InterceptedThread& thread) override { settings_.erase(&thread); }
  void thread_ending(InterceptedThread& thread) override { settings_.erase(&thread); }

 private:
  struct Setting {
    AddressRange exempt;
    Address selector;  // of a byte by which the program turns dispatch on and off, or 0
  };

  Verdict configure(InterceptedThread& thread, const Syscall& call);

  std::map<const InterceptedThread*, Setting> settings_;
};

}  // namespace tally::pmu::translate
