// Probes, and the reports of system calls to observers. Each execution is reported once, even if a signal or the
// supervisor makes the thread begin the instruction again.
#pragma once

#include "pmu/tracing/resumption.h"
#include "pmu/translate/supervisor/code_cache.h"

namespace tally::pmu::translate {

class Probes {
 public:
  Probes(RunContext& run, CodeCache& cache) : run_(run), cache_(cache) {}

  void add(GuestThread& thread, Address address, InlineNeeds wanted = needs::stop);
  // Tells the observers of probes in that range whose code has changed with no change of the memory map.
  void check_code(GuestThread& thread, AddressRange range = {{0}, {UINT64_MAX}});
  // The thread is outside, and has come from a probe's stop. Returns whether that was news to the observers.
  bool report_hit(GuestThread& thread);
  // A probe that was removed stays in the code. Returns true when its stops have cost as much as translating anew.
  bool note_idle_stop() { return ++idle_stops_ % most_idle_stops == 0; }
  // The thread is at the entry to a call.
  void report_syscall(GuestThread& thread, long number);
  // The thread is about to run. Only now is a call's result final, since a controller may have replaced it.
  void report_syscall_exit(GuestThread& thread);

  // With the registers that the thread has before the instruction: it has been reported, and has yet to run.
  void note_reported(const GuestThread& thread, const process::Registers& before);
  // Likewise for a system call that is going to be made again.
  void note_call_repeats(const GuestThread& thread, const process::Registers& before, long number);
  bool is_reported(const GuestThread& thread, const process::Registers& before) {
    return attempts_[thread].has(before, Resumption::probed);
  }
  // The thread is going past the place where the instruction's probe would be.
  void note_passed(const GuestThread& thread, const process::Registers& before);

  Resumption& attempts(const GuestThread& thread) { return attempts_[thread]; }
  void forget(const GuestThread& thread);

 private:
  static constexpr uint64_t most_idle_stops = 1000;

  bool is_observed(long number) const { return std::ranges::count(run_.interest.syscalls, number) != 0; }

  RunContext& run_;
  CodeCache& cache_;
  PerThread<Resumption> attempts_;
  PerThread<bool> is_in_call_;
  uint64_t idle_stops_ = 0;
};

}  // namespace tally::pmu::translate
