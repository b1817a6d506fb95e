#include "pmu/measurement.h"

namespace tally::pmu {

ThreadCounts& Measurement::thread(Pid pid, Tid tid) {
  const auto [row, added] = rows_.try_emplace({pid, tid}, threads.size());
  if (added) threads.push_back({.pid = pid, .tid = tid});
  return threads[row->second];
}

}  // namespace tally::pmu
