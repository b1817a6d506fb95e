// Two things about stacks that the log of calls cannot tell, and that probes find out.
//
// Each thread has a log of its own, so the logs do not say in which order two threads ran a coroutine. In a process
// that has had several threads, a thread therefore stops as it suspends a stack, and its log is read up to there.
//
// Go copies a goroutine's stack to make it larger or smaller. A thread stops before and after that, to learn where to.
#pragma once

#include "pmu/observer.h"
#include "pmu/sampler/module_map.h"
#include "pmu/translate/tools/call_tracker.h"

namespace tally::pmu::translate {

StackRole stack_role_of(const symbols::Module& module, const symbols::Symbol& function);

// The functions of each module that need a probe.
class StackFunctions {
 public:
  std::span<const symbols::Vaddr> switching(symbols::Module& module);
  std::span<const symbols::Vaddr> moving(symbols::Module& module);

 private:
  std::map<const symbols::Module*, std::vector<symbols::Vaddr>> switching_;
  std::map<const symbols::Module*, std::vector<symbols::Vaddr>> moving_;
};

// The probes of one process.
class StackProbes {
 public:
  void follow(Thread& thread, const ModuleMap::Changes& changes, StackFunctions& functions);
  // When the process gets a second thread.
  void watch_switches(Thread& thread, const ModuleMap& space, StackFunctions& functions);
  // The thread's log has been read. The probe may be someone else's.
  void hit(Thread& thread, Address address, CallTracker& tracker, SuspendedStacks& suspended);

 private:
  enum class Kind { before_switch, before_move, after_move };
  struct Move {
    Address goroutine;
    AddressRange from;
    std::vector<CallStack> stacks;
  };

  void add(Thread& thread, std::span<const symbols::Vaddr> functions, uint64_t bias, Kind kind);
  void begin_move(Thread& thread, SuspendedStacks& suspended);
  void end_move(Thread& thread, CallTracker& tracker, SuspendedStacks& suspended);

  bool watches_switches_ = false;
  std::map<Address, Kind> probes_;
  std::map<const Thread*, Move> moves_;
};

}  // namespace tally::pmu::translate
