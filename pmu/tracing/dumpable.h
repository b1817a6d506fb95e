// A program that holds secrets, such as ssh-agent, clears its "dumpable" flag. That closes its files under /proc even
// to its tracer, unless the tracer is privileged, and Tally cannot work without them.
//
// So the flag stays set, and the program is told that it is clear. Its memory is still kept out of core dumps. It is
// open to its user's other processes, as that of any traced program is by way of its tracer.
#pragma once

#include <map>

#include "pmu/tracing/interceptor.h"

namespace tally::pmu {

class DumpableFlag final : public SyscallInterceptor {
 public:
  std::vector<process::SeccompRule> syscalls() const override;
  Verdict entered(InterceptedThread& thread, Syscall& call) override;
  int64_t exited(InterceptedThread& thread, const Syscall& call, int64_t result) override;
  void thread_started(InterceptedThread& thread, InterceptedThread* parent) override;
  void program_loaded(InterceptedThread& thread) override;
  void thread_ending(InterceptedThread& thread) override { flags_.erase(&thread); }

 private:
  // While the flag is clear: the program's own coredump_filter. Threads that share their memory share this.
  using Flag = std::optional<std::string>;

  static void set(InterceptedThread& thread, Flag& flag, bool dumpable);

  std::map<const InterceptedThread*, std::shared_ptr<Flag>> flags_;
};

}  // namespace tally::pmu
