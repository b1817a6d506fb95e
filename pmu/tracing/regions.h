// The regions of a run, as any software engine counts them.
#pragma once

#include <set>

#include "pmu/tracing/collection.h"
#include "pmu/tracing/scopes.h"

namespace tally::pmu {

// Each `so_far` is all that the thread has run.
class RegionTotals {
 public:
  static constexpr size_t deepest_nesting = 100'000;

  // For a new thread, and with no parent for a new program.
  void begin(Thread& thread, Thread* parent, const SoftwareCounts& so_far);
  // Just after a marker. Returns whether each other thread of the process must catch up before it runs on.
  bool mark(Thread& thread, const Mark& mark, const SoftwareCounts& so_far);
  void catch_up(const Thread& thread, const SoftwareCounts& so_far);
  // When a thread ends or execs: closes the regions that it is in.
  void close_all(Thread& thread, const SoftwareCounts& so_far);

  // The number of the region that has this name. One that is not `wanted` is reported only if something runs in it.
  uint32_t number_of(const std::string& name, bool wanted = true);
  const std::string& name_of(uint32_t region) const { return regions_[region].name; }
  bool has_run(uint32_t region) const {
    return regions_[region].entries != 0 || regions_[region].counts != SoftwareCounts{};
  }
  // For a region that is counted by other means.
  void add(uint32_t region, uint64_t entries, const SoftwareCounts& counts);
  // Says why a region's figures may be wrong. The first reason makes the events incomplete, and the rest are notes.
  void doubt(const std::string& reason);

  Scopes& scopes() { return scopes_; }
  // The marked regions that the thread is in.
  Scope marks_of(const Thread& thread);
  // Some of the region's cost is in no row for an instruction.
  void note_missing_lines(uint32_t region) { regions_[region].has_lines = false; }

  // Adds the regions, with the values of job.events[indices].
  void report(const Job& job, std::span<const size_t> indices, Measurement& measurement);

 private:
  struct Region {
    std::string name;
    uint64_t entries = 0;
    SoftwareCounts counts;
    bool is_wanted = false;
    bool has_lines = true;
  };
  struct ThreadState {
    std::vector<std::pair<uint32_t, SoftwareCounts>> open;  // each with the thread's counts at its start
    std::map<uint32_t, size_t> depths;                      // a region inside itself counts once
    SoftwareCounts markers;

    SoftwareCounts without_markers(SoftwareCounts counts) const;
  };

  void open(ThreadState& state, const std::string& name, const SoftwareCounts& so_far);
  void close(ThreadState& state, const SoftwareCounts& so_far);
  // Returns the scopes of each region.
  std::vector<std::vector<Scope>> add_collected_parts();

  std::vector<Region> regions_;
  std::map<std::string, uint32_t> numbers_;
  std::map<const Thread*, ThreadState> threads_;
  Collection collection_;
  Scopes scopes_;
  std::set<std::string> notes_;
  std::vector<std::string> doubts_;
  bool ended_with_none_open_ = false;
  bool left_open_ = false;
};

}  // namespace tally::pmu
