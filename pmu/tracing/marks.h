// What a program asks for at a marker: a region of api/tally/region.h, or one of Callgrind's client requests.
#pragma once

#include "pmu/observer.h"
#include "pmu/tracing/region_markers.h"
#include "pmu/tracing/software_counts.h"

namespace tally::pmu {

struct Mark {
  static constexpr size_t longest_name = 255;

  enum Kind { begin, end, dump, zero, toggle, start, stop } kind = begin;
  std::string name;                   // of a region that begins, or of a dump if it has one
  std::vector<Address> instructions;  // its own, which marked regions leave out

  SoftwareCounts counts() const;
};

// For a thread that has just run the marker. Nothing if that is not the end of a request to Callgrind after all.
std::optional<Mark> read_mark(Thread& thread, RegionMarker marker);

// Whether a segment of code seems to make such requests.
bool has_callgrind_requests(Bytes code);

}  // namespace tally::pmu
