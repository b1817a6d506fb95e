#pragma once

#include "pmu/tracing/regions.h"
#include "pmu/translate/supervisor/supervisor.h"
#include "pmu/translate/tools/call_tracker.h"

namespace tally::pmu::translate {

// Cost by call path, for `record --exact` and for regions that are named by function.
class PathProfile final : public Instrument {
 public:
  // Adds a clock for each of job.events[indices], and asks for the log.
  PathProfile(const Job& job, std::span<const size_t> indices, SupervisorOptions& options, RegionTotals& regions);

  // It must see the run's observer calls, after the job's recorder.
  FunctionTable& functions() { return functions_; }

  void begins(GuestThread& thread, GuestThread* parent) override;
  void ends(GuestThread& thread) override;
  void arrivals(GuestThread& thread, const ArrivalLog& log) override;
  void handler_entered(GuestThread& thread) override;
  void handler_left(GuestThread& thread) override;

 private:
  std::vector<uint64_t> read_clocks(GuestThread& thread) const;
  void write_paths(GuestThread& thread, CallTracker& tracker) const;
  void add_regions(CallTree& tree) const;

  const Job& job_;
  std::vector<size_t> indices_;
  Recorder* recorder_;  // null if only regions are wanted
  RegionTotals& regions_;
  FunctionTable functions_;
  std::vector<size_t> clocks_;
  std::map<const GuestThread*, CallTracker> trackers_;
};

}  // namespace tally::pmu::translate
