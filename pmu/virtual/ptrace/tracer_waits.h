// wait4 and waitid in a tracer, whose news comes both from the kernel and from its tracees.
//
// A wait that has to block does so in the kernel, so that signals and the tracer's other children still end it. If the
// kernel has nothing to wait for, the call becomes pause. A tracee's news then interrupts it, and replaces its result.
#pragma once

#include "pmu/virtual/ptrace/tracee.h"

namespace tally::pmu::vpmu {

class TracerWaits {
 public:
  explicit TracerWaits(Tracees& tracees) : tracees_(tracees) {}

  Verdict entered(GuestThread& waiter, Syscall& call);
  int64_t exited(GuestThread& waiter, const Syscall& call, int64_t result);
  // The tracee has news, or has gone.
  void notify(const Tracee& tracee);
  void forget(GuestThread& thread) { waiters_.erase(&thread); }

 private:
  struct Wait;
  struct Waiter {
    bool is_blocked = false;
    bool is_paused = false;
    bool has_no_children = false;  // as the kernel has just said
    bool is_polling = false;       // for a tracee to become a zombie
  };

  std::vector<Tracees::iterator> awaited_by(const Wait& wait);
  std::optional<int64_t> take_news(const Wait& wait);
  const Tracee* past_last_stop(const Wait& wait);
  bool is_job_news_of_tracee(const Wait& wait, int64_t result);

  Tracees& tracees_;
  std::map<GuestThread*, Waiter> waiters_;
};

}  // namespace tally::pmu::vpmu
