// Runs an action once some threads are all outside the code cache, where their counts can be read.
#pragma once

#include <functional>
#include <list>

#include "pmu/translate/supervisor/guest_thread.h"

namespace tally::pmu::vpmu {

class ThreadStopper {
 public:
  // It is given the threads that still live, and returns the result of the caller's system call.
  using Action = std::function<int64_t(const std::vector<translate::GuestThread*>&)>;

  // The verdict for the caller. With no caller, nothing waits for the action.
  Verdict run(translate::GuestThread* caller, std::vector<translate::GuestThread*> threads, Action action);
  bool awaits(const InterceptedThread& thread) const;
  // Some thread has come out.
  void retry();
  void forget(translate::GuestThread& thread);

 private:
  struct Pending {
    translate::GuestThread* caller;
    std::vector<translate::GuestThread*> threads;
    Action action;
  };

  std::list<Pending> pending_;
};

}  // namespace tally::pmu::vpmu
