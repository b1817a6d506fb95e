// The steps of `tally record`, for every command that writes a trace.
#pragma once

#include "cli/toolkit.h"
#include "events/sampling_config.h"
#include "pmu/perf/settings.h"
#include "pmu/sampler/recorder.h"

namespace tally::cli {

// The value of -c. Throws if it is none.
events::Period period_option(const std::string& text);
// Sets a job's events and periods as a config says. Any `lists` take the place of the config's event.
void set_sampled_events(const events::SamplingConfig& config, std::vector<std::string> lists, pmu::Job& job);

// What to record, and how often.
class SamplingOptions {
 public:
  void declare(Options& options);

  // Adds --exact, for the commands that can run the translate engine.
  void declare_exact(Options& options);

  // Whether the user named any event, period or config.
  bool given() const { return !event_lists_.empty() || !period_.empty() || !config_.empty() || exact(); }
  bool exact() const { return !exact_.empty(); }
  const std::vector<std::string>& event_lists() const { return event_lists_; }
  // Sets the job's events, periods and perf settings. This object must outlive the job.
  void apply(pmu::Job& job);
  // After apply().
  pmu::RecorderOptions recorder_options() const;

 private:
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

// The engine that would record each event. Throws if there is none, before any file is touched.
std::vector<std::string> recording_engines(const EngineOptions& engines, pmu::Job job);
// The host, the CPUs, the command and the events. `engines` has the name of each event's, or is empty.
trace::Header make_trace_header(const pmu::Job& job, std::span<const std::string> engines = {});

// A trace that is being written for a job. Any thread may pause and resume its recorder(), and
// process::request_stop() ends the run.
class Recording final : private pmu::Observer {
 public:
  // Creates the file, numbered if `path` is empty, and makes `job` record into it.
  Recording(const std::string& path, trace::Header header, pmu::Job& job, const pmu::RecorderOptions& options = {});
  // If the program never started, removes the file and puts back the one that it replaced.
  ~Recording() override;

  pmu::Recorder& recorder() { return recorder_; }
  trace::Writer& writer() { return writer_; }

  // Completes the trace, and returns the text that tells the user what is in it.
  std::string finish(const pmu::Measurement& measurement);

 private:
  void launched(Pid /*pid*/) override { started_ = true; }
  void attached(std::optional<Pid> /*pid*/) override { started_ = true; }

  std::vector<events::Event> events_;
  trace::Writer writer_;
  pmu::Recorder recorder_;
  bool started_ = false;
  bool finished_ = false;
};

}  // namespace tally::cli
