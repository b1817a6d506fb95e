#pragma once

#include <sched.h>

namespace tally::process {

// Binds the calling thread to one CPU for as long as it lives.
class CpuVisit {
 public:
  explicit CpuVisit(int cpu);
  CpuVisit(const CpuVisit&) = delete;
  CpuVisit& operator=(const CpuVisit&) = delete;
  ~CpuVisit();

  static bool is_under_way();

 private:
  cpu_set_t before_{};
};

cpu_set_t only_cpu(int cpu);

}  // namespace tally::process
