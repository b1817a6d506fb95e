// A program's own seccomp filters apply to its own calls, and never to Tally's. It also sees the seccomp mode that it
// would have natively, though Tally has a filter in place.
//
// The kernel still enforces each filter, after a rewrite: the new one begins by allowing Tally's calls.
#pragma once

#include <linux/filter.h>

#include <map>

#include "pmu/tracing/interceptor.h"

namespace tally::pmu::translate {

// `filter`, with Tally's calls allowed, and with SECCOMP_RET_TRACE failing a call as it does when there is no tracer.
// With `is_traced` that verdict allows the call instead, since the supervisor has shown it to the tracer beforehand.
std::vector<sock_filter> exempt_tally(std::span<const sock_filter> filter, bool is_traced = false);

class OwnFilters final : public SyscallInterceptor {
 public:
  OwnFilters();

  std::vector<process::SeccompRule> syscalls() const override;
  bool wants_all(InterceptedThread& thread) const override;
  Verdict entered(InterceptedThread& thread, Syscall& call) override;
  int64_t exited(InterceptedThread& thread, const Syscall& call, int64_t result) override;
  void thread_started(InterceptedThread& thread, InterceptedThread* parent) override;
  void thread_ending(InterceptedThread& thread) override { threads_.erase(&thread); }

 private:
  struct Sandbox {
    int mode = 0;               // as PR_GET_SECCOMP gives it
    bool no_new_privs = false;  // Tally may have had to set that for its own filter
    // A filter looks at the address of the call, or hands calls to another process and so hides them from Tally's.
    // Then each call stops, and is made from the program's own address.
    bool watches_all = false;
    bool new_filter_watches_all = false;
  };

  Verdict install(InterceptedThread& thread, Syscall& call, uint64_t flags);
  void apply(InterceptedThread& thread, const Sandbox& sandbox);

  Sandbox inherited_;
  std::map<InterceptedThread*, Sandbox> threads_;
};

}  // namespace tally::pmu::translate
