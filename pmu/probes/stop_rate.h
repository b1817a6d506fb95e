#pragma once

#include <map>

#include "core/types.h"

namespace tally::pmu::probes {

// Tells when stopping at each event costs a program more than translating it would.
//
// It goes by the program's CPU time between stops. The time on the clock would make the events of a program look rarer
// the longer its stops take, as on a busy machine.
class StopRate {
 public:
  // True at the end of each round of stops that came too close together.
  bool note_stop(Pid pid, bool is_watch);

 private:
  std::map<Pid, uint64_t> cpu_times_;  // as last read
  // In this round.
  unsigned stops_ = 0;
  uint64_t cpu_time_ = 0;
  uint64_t break_even_ = 0;
};

}  // namespace tally::pmu::probes
