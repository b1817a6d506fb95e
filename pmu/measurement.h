#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/quality.h"
#include "core/types.h"

namespace tally::pmu {

// Values are indexed like Job::events.
struct ThreadCounts {
  Pid pid{};
  Tid tid{};
  std::string name;
  std::map<size_t, uint64_t> values;  // no entry where an engine has no figure for the thread
};

struct RegionCounts {
  std::string name;
  uint64_t entries = 0;
  std::map<size_t, uint64_t> values;  // nested regions included
  std::vector<uint32_t> scopes;       // these two are as in trace::Region
  bool has_lines = true;
};

struct Count {
  uint64_t value = 0;
  Quality quality = Quality::exact;
  std::string engine;
  uint64_t lost = 0;
  std::string note;  // why the quality is not exact
};

// The outcome of one run.
struct Measurement {
  int exit_status = 0;
  uint64_t wall_time = 0;             // nanoseconds
  std::vector<Count> counts;          // one for each of Job::events
  std::vector<ThreadCounts> threads;  // in order of creation, as far as it is known
  std::vector<RegionCounts> regions;
  std::map<int, std::map<size_t, uint64_t>> cpus;  // values by CPU, where an engine was asked for that
  // What must be equal for two results to be comparable, such as "libc" and "cpu_profile".
  std::map<std::string, std::string> conditions;
  // The engines' own workings, such as "stops" and "translated_blocks".
  std::map<std::string, uint64_t> statistics;
  // What the user should know when reading the figures.
  std::vector<std::string> notes;

  // The row of a thread, which is added if it is new.
  ThreadCounts& thread(Pid pid, Tid tid);

 private:
  std::map<std::pair<Pid, Tid>, size_t> rows_;
};

}  // namespace tally::pmu
