#pragma once

#include "pmu/measurement.h"
#include "replay/replaying.h"

namespace tally::replay {

// The file of one recorded run. Unless it is kept, or the disk has filled, it goes, and any file that it replaced comes
// back.
class RecordedRun {
 public:
  RecordedRun(const std::string& path, const trace::Header& header, const RecordingOptions& options);
  RecordedRun(const RecordedRun&) = delete;
  RecordedRun& operator=(const RecordedRun&) = delete;
  ~RecordedRun();

  // For the job that is to be recorded.
  pmu::translate::Controller* controller() const { return controller_.get(); }
  // Finishes the file. If the recording may lack something, it replays the run once, and throws if
  // that diverges. Returns a warning if that replay could not be made.
  std::optional<std::string> keep(const pmu::Measurement& measurement);
  // For an error that has ended the run. If writing failed, this keeps what was written, and returns an error that says
  // so.
  Error salvage(const Error& error);
  const trace::Writer& writer() const { return writer_; }

 private:
  std::optional<std::string> verify();

  trace::Writer writer_;
  std::set<std::string> doubts_;
  std::shared_ptr<pmu::translate::Controller> controller_;
  bool kept_ = false;
};

}  // namespace tally::replay
