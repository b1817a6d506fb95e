// Turns what a thread's translated code has written into its counts, and hands its log of calls to the instruments.
#pragma once

#include "pmu/translate/supervisor/clocks.h"

namespace tally::pmu::translate {

class Counters {
 public:
  Counters(RunContext& run, Clocks& clocks) : run_(run), clocks_(clocks) {}

  FlowCorrections& corrections(const GuestThread& thread, const Unit& unit) { return corrections_[thread][&unit]; }
  // The supervisor puts the thread into the flow at a node, without a branch having led there.
  void add_entry(const GuestThread& thread, const Unit& unit, NodeId node, unsigned instruction = 0) {
    ++corrections(thread, unit)[{node, instruction}];
  }
  // Adds the first instruction of a body, or with -1 takes it back, for one that the supervisor has dealt with.
  void add_first_instruction(const GuestThread& thread, const Unit& unit, NodeId body, int64_t times);

  // Adds what the thread has run in the unit to its row. It must not be in that unit.
  void drain(GuestThread& thread, const Unit& unit);
  const SoftwareCounts& drain_all(GuestThread& thread);
  void forget(const GuestThread& thread) { corrections_.erase(thread); }

  // With CodegenOptions::functions. The first takes all that a stopped thread has logged.
  void drain_log(GuestThread& thread);
  void read_log(GuestThread& thread, Bytes records);

 private:
  RunContext& run_;
  Clocks& clocks_;
  PerThread<std::map<const Unit*, FlowCorrections>> corrections_;
};

}  // namespace tally::pmu::translate
