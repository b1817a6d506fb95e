#pragma once

#include <sched.h>

#include <algorithm>

#include "core/process/cpu_visit.h"

namespace tally::process {

// Says when to spin for a traced thread in place of sleeping. Waking an idle virtual CPU takes longer than most of what
// a tracer waits for, but spinning only costs if the two share a CPU, or the wait is long.
class SpinPolicy {
 public:
  bool should_spin() {
    if (CpuVisit::is_under_way()) return false;
    static const bool has_second_cpu = [] {
      cpu_set_t cpus;
      return ::sched_getaffinity(0, sizeof cpus, &cpus) != 0 || CPU_COUNT(&cpus) > 1;
    }();
    if (sleeps_left_ == 0) return has_second_cpu;
    --sleeps_left_;
    return false;
  }

  // Each spin in a row that does not pay doubles the number of sleeps before the next.
  void note_spin(bool paid) { sleeps_left_ = sleeps_ = paid ? 0 : std::min(2 * sleeps_ + 1, most_sleeps); }

 private:
  static constexpr unsigned most_sleeps = 255;

  unsigned sleeps_ = 0;
  unsigned sleeps_left_ = 0;
};

}  // namespace tally::process
