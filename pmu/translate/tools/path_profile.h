#pragma once

#include "pmu/tracing/regions.h"
#include "pmu/translate/supervisor/supervisor.h"
#include "pmu/translate/tools/call_tracker.h"
#include "pmu/translate/tools/function_table.h"
#include "pmu/translate/tools/path_shares.h"
#include "pmu/translate/tools/region_probes.h"
#include "pmu/translate/tools/stack_probes.h"

namespace tally::pmu::translate {

// Cost by call path, for `record --exact` and for regions that are named by function. As an Observer it must come after
// the job's recorder, which names the functions that it meets.
class PathProfile final : public Instrument, public Observer, public ScopedProfile {
 public:
  // Adds a clock for each of job.events[indices], and asks for the log.
  PathProfile(const Job& job, std::span<const size_t> indices, SupervisorOptions& options, RegionTables& tables);

  // After the run, and before the regions are reported. Throws if a region names no function.
  void describe(Measurement& measurement);

  void begins(GuestThread& thread, GuestThread* parent) override;
  void ends(GuestThread& thread) override;
  void arrivals(GuestThread& thread, const ArrivalLog& log) override;
  void handler_entered(GuestThread& thread) override;
  void handler_left(GuestThread& thread) override;
  void end_scope(GuestThread& thread, const Mark* mark) override;

  Interest interest() const override { return {.code = true}; }
  void thread_started(Thread& thread, Thread* parent) override;
  void program_loaded(Thread& thread) override;
  void code_changed(Thread& thread) override;
  void probe_hit(Thread& thread, Address address) override;
  void thread_ending(Thread& thread) override;

 private:
  struct Process {
    std::shared_ptr<SuspendedStacks> suspended = std::make_shared<SuspendedStacks>();
    StackProbes probes;
    RegionProbes region_probes;
    size_t threads = 0;
  };

  std::vector<uint64_t> read_clocks(GuestThread& thread) const;
  void end_process(Pid pid);
  SoftwareCounts counts_from_costs(std::span<const uint64_t> costs) const;
  void note_function_regions(GuestThread& thread);
  // With no recorder no row has these scopes, so the regions must not name them.
  Scopes& scopes() { return recorder_ != nullptr ? regions_.scopes() : unrecorded_scopes_; }
  void write_paths(GuestThread& thread, CallTree& tree, PathShares& shares) const;
  void add_regions(CallTree& tree, PathShares& shares);

  const Job& job_;
  std::vector<size_t> indices_;
  Recorder* recorder_;  // null if only regions are wanted
  RegionTables& tables_;
  RegionTotals& regions_;
  std::optional<OwnSites> own_sites_;
  FunctionTable functions_;
  CallTracker::Context context_;
  StackFunctions stack_functions_;
  std::map<Pid, Process> processes_;
  std::map<const Thread*, CallTracker> trackers_;
  std::map<const Thread*, PathShares> shares_;
  RegionProbes::Budget probe_budget_;
  Scopes unrecorded_scopes_;
};

}  // namespace tally::pmu::translate
