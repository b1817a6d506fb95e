// Decides in which scope each row of an exact profile is, so that each region has a table of functions and lines.
//
// A thread's counters are read at each marker, so its rows are always in the right marked regions. The regions that are
// functions are harder. A call path shows which of them it is in, but a counter does not. So the thread also stops as
// it enters and leaves them, for as long as that is affordable (see region_probes.h). At the end, each function's rows
// are held against its paths. If they differ, and the paths are all in one scope, so are the rows. Otherwise nothing
// says which instructions ran where, and the regions have that function's cost without its lines.
#pragma once

#include "pmu/tracing/regions.h"
#include "pmu/translate/supervisor/guest_thread.h"

namespace tally::pmu::translate {

struct RowScopes {
  Scope marks = no_regions;
  Scope functions = no_regions;
};

// A profile whose rows have scopes.
class ScopedProfile {
 public:
  virtual ~ScopedProfile() = default;

  // The thread's marked regions are about to change, and its counts are up to date. `mark` has just run, unless it is
  // another thread's doing, and is in none of them.
  virtual void end_scope(GuestThread& thread, const Mark* mark) = 0;
};

class RegionTables {
 public:
  explicit RegionTables(RegionTotals& totals) : totals_(totals) {}

  RegionTotals& totals() { return totals_; }
  // For what the thread runs now.
  RowScopes scopes_of(const GuestThread& thread) { return {totals_.marks_of(thread), threads_[thread].functions}; }
  // Its counters must have been read.
  void set_functions(const GuestThread& thread, Scope functions) { threads_[thread].functions = functions; }
  Scope united(RowScopes scopes);

  // When a thread has ended: first all its paths, then all its instructions, and then their scopes.
  void add_path(const GuestThread& thread, uint32_t function, RowScopes scopes, const SoftwareCounts& costs);
  void add_instruction(const GuestThread& thread, uint32_t function, RowScopes scopes, const SoftwareCounts& costs);
  Scope settle(const GuestThread& thread, uint32_t function, RowScopes scopes);
  void forget(const GuestThread& thread) { threads_.erase(thread); }

 private:
  // Of one function, within one set of marked regions, by the scope of function regions.
  struct FunctionCosts {
    std::map<Scope, SoftwareCounts> by_paths;
    std::map<Scope, SoftwareCounts> by_instructions;
  };
  struct ThreadTables {
    Scope functions = no_regions;
    std::map<std::pair<uint32_t, Scope>, FunctionCosts> costs;
  };

  RegionTotals& totals_;
  PerThread<ThreadTables> threads_;
};

}  // namespace tally::pmu::translate
