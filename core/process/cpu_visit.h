#pragma once

#include <sched.h>

namespace tally::process {

// Binds the calling thread to one CPU. The thread has its own CPUs again once all its visits have ended.
class CpuVisit {
 public:
  explicit CpuVisit(int cpu);
  CpuVisit(const CpuVisit&) = delete;
  CpuVisit& operator=(const CpuVisit&) = delete;
  ~CpuVisit();

  static bool is_under_way();
};

cpu_set_t only_cpu(int cpu);

}  // namespace tally::process
