// Finds or makes the translation of an address, and retires units that must no longer run.
//
// A retired unit stays mapped while any thread may be in it. Such threads are interrupted, and its counters are read as
// each of them comes out.
#pragma once

#include "pmu/translate/code/translator.h"
#include "pmu/translate/supervisor/counters.h"

namespace tally::pmu::translate {

inline CodeReader reader_of(GuestThread& thread) { return {thread.task().memory(), thread.task().pid()}; }

class CodeCache {
 public:
  struct Found {
    Unit* unit = nullptr;  // null if there is no code to run at the address
    NodeId block = no_node;
  };

  CodeCache(RunContext& run, Clocks& clocks, Counters& counters) : run_(run), clocks_(clocks), counters_(counters) {}

  // The thread must be outside.
  Found find(GuestThread& thread, Address address, BranchKind branch = BranchKind::jump,
             Request::Need need = Request::block);
  // Counts the instruction at `address`, which is not a branch, or with -1 takes it back.
  void count_instruction(GuestThread& thread, Address address, int64_t times);
  // Takes a thread that is at a cancelled call on to a stop at which it can make real ones.
  void make_callable(GuestThread& thread);

  // `is_unmapped` says that no thread can be running the unit's code, and that its names are about to go.
  void retire(AddressSpace& space, const Unit& unit, bool is_unmapped = false);
  // For when the address space's CodegenOptions have changed.
  void retire_all(AddressSpace& space);
  // Whether a unit has been retired since the thread went in.
  bool must_come_out(const GuestThread& thread) { return !states_[thread].retired.empty(); }
  // The thread is in the runtime's search, and may be putting an entry of a retired unit back into the shared tables.
  void note_searching(const GuestThread& thread) { states_[thread].may_have_relinked = must_come_out(thread); }
  // It has left the flow. `will_run` is false for one that has been killed.
  void note_outside(GuestThread& thread, bool will_run = true);
  void forget(const GuestThread& thread) { states_.erase(thread); }

 private:
  using Retired = std::shared_ptr<AddressSpace::Retired>;
  struct State {
    std::vector<Retired> retired;
    bool may_have_relinked = false;
  };

  void evict(AddressSpace& space, std::span<const Retired> units);

  RunContext& run_;
  Clocks& clocks_;
  Counters& counters_;
  PerThread<State> states_;
};

}  // namespace tally::pmu::translate
