// The outcome of measuring one benchmark.
#pragma once

#include "report/gate/suite.h"

namespace tally::report::gate {

struct Run {
  std::optional<diff::Snapshot> counts;  // none if the run failed
  std::string error;
  std::string log;  // the end of a failed run's standard error
  bool timed_out = false;
  uint64_t wall_time = 0;
};

// The counts in a benchmark's trace or JSON, in as much detail as its baseline keeps. Throws unless they are fit to be
// judged.
diff::Snapshot read_counts(const std::string& path, const Benchmark& benchmark);

}  // namespace tally::report::gate
