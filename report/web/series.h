// The figures of a profile in the order that lets a browser select an event, threads and a time range with no search.
#pragma once

#include <map>

#include "report/model/profile.h"

namespace tally::web {

struct SeriesKey {
  static constexpr int calls = -1;  // in place of an event: the weights are an exact profile's numbers of calls

  int event = 0;  // in Profile::events
  trace::ThreadId thread{};
  bool blocked = false;

  auto operator<=>(const SeriesKey&) const = default;
};

// A sample, or a row of an exact profile.
struct SeriesEntry {
  uint64_t time = 0;
  uint64_t weight = 0;
  uint32_t place = 0;   // as in Profile::Row
  uint32_t detail = 0;  // in AllSeries::details
  int cpu = -1;
  uint32_t extra = 0;  // in AllSeries::extras
};

// What is particular to one sample. Its values are the part of AllSeries::value_text after those of the one before.
struct SampleExtra {
  std::optional<uint64_t> tick;
  size_t values_end = 0;
};

// How often a thread ran an instruction, in an exact profile.
struct InstructionRow {
  trace::ThreadId thread{};
  trace::FrameId frame{};
  uint64_t executions = 0;
  std::optional<uint64_t> taken;
};

struct AllSeries {
  std::map<SeriesKey, std::vector<SeriesEntry>> entries;  // each in time order
  std::vector<std::string> details{1};                    // what memory samples touched
  std::vector<SampleExtra> extras{1};
  std::string value_text;
  size_t size = 0;
  std::vector<InstructionRow> instructions;
  std::vector<uint64_t> instruction_costs;  // for each of those, a cost for each of Profile::events
};

// Throws if there are more than `limit` entries.
AllSeries gather_series(trace::Reader& reader, const report::Profile& profile, size_t limit);

}  // namespace tally::web
