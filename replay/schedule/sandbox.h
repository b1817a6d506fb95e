// The scheduler and its policy answer many calls themselves, and change others, so the kernel's seccomp filters would
// never see them as the program made them. This follows each thread's own filters, and judges its calls beforehand.
#pragma once

#include "core/process/task.h"
#include "pmu/virtual/ptrace/seccomp_filters.h"
#include "replay/syscalls/call.h"

namespace tally::replay {

// Whether it would install a filter that hands calls to another thread. That one could never answer, since it does not
// run while the caller sleeps in the kernel.
bool asks_for_listener(const Call& call);

class Sandbox {
 public:
  enum class Verdict : uint8_t {
    allows,
    denies,  // with an error, a signal, or the end of the process
    kills_thread,
  };

  // For a thread at the entry to that call.
  Verdict judge(const Call& call, process::Task& task) const;
  bool is_empty() const { return filters_.empty() && !is_strict_ && !dispatch_; }
  // Whether a changed call must be kept from the filters.
  bool judges_by_filter() const { return !filters_.empty() && !dispatch_; }

  // After any call that was allowed. Returns whether the process's other threads now have these filters too.
  bool after_call(const Call& call, int64_t result, const process::Memory& memory);
  // As a child does, and the other threads if they are to.
  void take_filters(const Sandbox& other);
  void after_exec() { dispatch_.reset(); }

 private:
  // PR_SET_SYSCALL_USER_DISPATCH.
  struct Dispatch {
    AddressRange exempt;
    Address selector;
  };

  pmu::vpmu::SeccompFilters filters_;
  bool is_strict_ = false;
  std::optional<Dispatch> dispatch_;
};

}  // namespace tally::replay
