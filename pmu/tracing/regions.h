// The regions that a program marks with api/tally/region.h, as any software engine counts them.
#pragma once

#include <set>

#include "pmu/tracing/region_markers.h"
#include "pmu/tracing/software_counts.h"

namespace tally::pmu {

class RegionTotals {
 public:
  static constexpr size_t longest_name = 255;
  static constexpr size_t deepest_nesting = 100'000;

  // Just after a marker. `so_far` is all that the thread has run, the marker included.
  void mark(Thread& thread, RegionMarker marker, const SoftwareCounts& so_far);
  // When a thread ends or execs: closes the regions that it is in.
  void close_all(Thread& thread, const SoftwareCounts& so_far);
  // For a region that is counted by other means.
  void add(const std::string& name, uint64_t entries, const SoftwareCounts& counts);
  // Says why a region's figures may be wrong. The first reason makes the events incomplete, and the rest are notes.
  void doubt(const std::string& reason);

  // Adds the regions, in the order of first entry, with the values of job.events[indices].
  void report(const Job& job, std::span<const size_t> indices, Measurement& measurement) const;

 private:
  struct Region {
    std::string name;
    uint64_t entries = 0;
    SoftwareCounts counts;
  };
  struct ThreadState {
    std::vector<std::pair<size_t, SoftwareCounts>> open;  // each with the thread's counts at its start
    std::map<size_t, size_t> depths;                      // a region inside itself counts once
    uint64_t marker_instructions = 0;

    SoftwareCounts without_markers(SoftwareCounts counts) const;
  };

  size_t number_of(const std::string& name);
  void close(ThreadState& state, const SoftwareCounts& so_far);

  std::vector<Region> regions_;
  std::map<std::string, size_t> numbers_;
  std::map<const Thread*, ThreadState> threads_;
  std::set<std::string> notes_;
  std::vector<std::string> doubts_;
  bool ended_with_none_open_ = false;
  bool left_open_ = false;
};

}  // namespace tally::pmu
