// Setting a job up to write a trace: its events and periods, the header, and the file.
#pragma once

#include "events/sampling_config.h"
#include "pmu/engine.h"
#include "pmu/sampler/recorder.h"

namespace tally::pmu {

// Sets a job's events and periods as a config says. Any `lists` take the place of the config's event.
void set_sampled_events(const events::SamplingConfig& config, std::vector<std::string> lists, Job& job);

// The host, the CPUs, the command and the events. `engines` has the name of each event's, or is empty.
trace::Header make_trace_header(const Job& job, std::span<const std::string> engines = {});

// A trace that is being written for a job. Any thread may pause and resume its recorder(), and
// process::request_stop() ends the run.
class Recording final : private Observer {
 public:
  // Creates the file, numbered if `path` is empty, and makes `job` record into it.
  Recording(const std::string& path, trace::Header header, Job& job, const RecorderOptions& options = {});
  // If the program never started, removes the file and puts back the one that it replaced.
  ~Recording() override;

  Recorder& recorder() { return recorder_; }
  trace::Writer& writer() { return writer_; }

  // Completes the trace.
  trace::Summary finish(const Measurement& measurement);

 private:
  void launched(Pid /*pid*/) override { started_ = true; }
  void attached(std::optional<Pid> /*pid*/) override { started_ = true; }

  trace::Writer writer_;
  Recorder recorder_;
  bool started_ = false;
  bool finished_ = false;
};

}  // namespace tally::pmu
