#pragma once

#include <sys/syscall.h>

#include <map>

#include "pmu/tracing/interceptor.h"
#include "pmu/tracing/trap_action.h"

namespace tally::pmu::translate {

// Follows what each process has asked to happen on SIGTRAP. If that is to ignore it, a single step resets the action.
class TrapActions final : public SyscallInterceptor {
 public:
  const TrapAction& of(const InterceptedThread& thread) const { return *actions_.at(&thread); }

  std::vector<process::SeccompRule> syscalls() const override {
    return {{SYS_rt_sigaction, 0, SIGTRAP & ~1U, ~uint32_t{SIGTRAP}}};
  }
  Verdict entered(InterceptedThread& thread, Syscall& /*call*/) override {
    actions_.at(&thread)->note_sigaction(thread.task());
    return {};
  }
  void thread_started(InterceptedThread& thread, InterceptedThread* parent) override {
    const bool is_shared = parent != nullptr && parent->task().pid() == thread.task().pid();
    actions_[&thread] =
        is_shared ? actions_.at(parent) : std::make_shared<TrapAction>(parent != nullptr ? of(*parent) : TrapAction());
  }
  void program_loaded(InterceptedThread& thread) override { actions_.at(&thread)->program_loaded(thread.task()); }
  void thread_ending(InterceptedThread& thread) override { actions_.erase(&thread); }

 private:
  std::map<const InterceptedThread*, std::shared_ptr<TrapAction>> actions_;
};

}  // namespace tally::pmu::translate
