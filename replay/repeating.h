// Running one command several times.
#pragma once

#include <sys/types.h>

#include <functional>
#include <set>

#include "pmu/engine.h"
#include "replay/pinning.h"

namespace tally::replay {

// Lets each run read the same standard input, if that is a file.
class InputMark {
 public:
  InputMark();
  void rewind() const;

 private:
  off_t position_;
};

struct RepeatedRuns {
  pmu::Measurement first;                     // with the first exit status that is not 0, and any run's doubts
  std::vector<std::vector<uint64_t>> values;  // by event, then by run
  std::set<std::string> unpinned_inputs;      // only if the runs were profiled
};

struct RepeatPlan {
  uint64_t runs = 1;
  Pins pins;
  std::function<pmu::Measurement(const pmu::Job&)> measure;
  // If set, each run takes a flat profile, and this gets the path of its trace.
  std::function<void(const std::string&)> take_profile;
};

// Whether the translate engine can profile all the job's events.
bool can_profile(const pmu::Job& job);
RepeatedRuns run_repeatedly(const pmu::Job& job, const RepeatPlan& plan);

}  // namespace tally::replay
