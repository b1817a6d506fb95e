// A program's limits on descriptors and address space apply to its own calls, and not to those that map Tally's memory.
//
// A hard limit cannot be raised again once it is lowered. So the kernel keeps the old one, and the program is told of,
// and held to, the one that it asked for. Tally's mappings count towards the limit on address space, so the kernel's
// soft limit is the program's plus their size.
#pragma once

#include <sys/resource.h>

#include <map>

#include "core/process/remote_syscalls.h"
#include "pmu/tracing/interceptor.h"

namespace tally::pmu::translate {

class ResourceLimits final : public SyscallInterceptor {
 public:
  // Before Tally's share of the task's address space grows to `own_size`.
  void make_room(process::RemoteSyscalls& remote, const process::Task& task, uint64_t own_size);
  // Makes a call with the soft limit on descriptors raised to the hard one.
  static int64_t with_all_descriptors(process::RemoteSyscalls& remote, const process::Task& task,
                                      const std::function<int64_t()>& call);

  std::vector<process::SeccompRule> syscalls() const override;
  Verdict entered(InterceptedThread& thread, Syscall& call) override;
  int64_t exited(InterceptedThread& thread, const Syscall& call, int64_t result) override;
  void thread_started(InterceptedThread& thread, InterceptedThread* parent) override;
  void thread_ending(InterceptedThread& thread) override;

 private:
  struct Limit {
    rlimit shown{};
    rlim_t real_hard = 0;
  };
  struct Process {
    std::map<int, Limit> limits;  // by resource
    size_t threads = 0;
  };

  Limit& limit_of(const process::Task& task, int resource);

  std::map<Pid, Process> processes_;
  std::map<const Thread*, std::pair<Pid, rlimit>> threads_;  // with the limit that its current call asks for
};

}  // namespace tally::pmu::translate
