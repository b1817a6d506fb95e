#pragma once

#include "cli/command.h"
#include "pmu/perf/settings.h"
#include "pmu/sampler/recording.h"

namespace tally::cli {

// The value of -c. Throws if it is none.
events::Period period_option(const std::string& text);

// What to record, and how often.
class SamplingOptions {
 public:
  void declare(Options& options);
  // In place of declare(): a replay has no clock and no perf events, and so none of their options.
  void declare_for_replay(Options& options);

  // Adds --exact, for the commands that can run the translate engine.
  void declare_exact(Options& options);

  // Whether the user named any event, period or config.
  bool given() const { return !event_lists_.empty() || !period_.empty() || !config_.empty() || exact(); }
  bool exact() const { return !exact_.empty(); }
  // Makes the job a recording, with its events, periods and perf settings. This object must outlive the job.
  void apply(pmu::Job& job);
  // After apply().
  pmu::RecorderOptions recorder_options() const;

 private:
  void declare_stack_depth(Options& options);
  void apply_exact(pmu::Job& job) const;

  std::string exact_;
  std::vector<std::string> event_lists_;
  std::string period_;
  std::string config_;
  std::vector<std::string> counter_lists_;
  std::optional<uint64_t> stack_depth_;
  std::optional<uint64_t> size_budget_;
  pmu::perf::Settings settings_;
};

}  // namespace tally::cli
