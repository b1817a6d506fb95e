// The threads of a run, by the ids that they use for each other. Those differ from Tally's in a namespace of process
// ids.
#pragma once

#include <map>

#include "pmu/tracing/interceptor.h"

namespace tally::pmu {

class ThreadDirectory {
 public:
  struct Ids {
    int pid = 0;
    int tid = 0;
  };

  // Also after an exec, at which a thread takes its process's id.
  void add(InterceptedThread& thread) { threads_[&thread].clear(); }
  void remove(InterceptedThread& thread) { threads_.erase(&thread); }

  // Null if no thread of the run has that id in the asker's namespace.
  InterceptedThread* find(int id, InterceptedThread& asker);
  // How many namespaces the thread is below Tally's.
  size_t depth_of(InterceptedThread& thread) { return levels(thread).size() - 1; }
  // Zeroes if the thread cannot be seen from that depth.
  Ids ids_of(InterceptedThread& thread, size_t depth);

 private:
  const std::vector<Ids>& levels(InterceptedThread& thread);

  std::map<InterceptedThread*, std::vector<Ids>> threads_;  // each is read when it is first needed
};

// Tally may look into every thread of the run, so one must not gain more through it than the kernel would allow.
bool may_inspect(InterceptedThread& asker, InterceptedThread& target);

}  // namespace tally::pmu
