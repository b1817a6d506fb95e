#pragma once

#include "pmu/measurement.h"
#include "replay/replaying.h"

namespace tally::replay {

// The file of one recorded run. Unless it is kept, it goes, and any file that it replaced comes back.
class RecordedRun {
 public:
  RecordedRun(const std::string& path, const trace::Header& header, const RecordingOptions& options);
  RecordedRun(const RecordedRun&) = delete;
  RecordedRun& operator=(const RecordedRun&) = delete;
  ~RecordedRun();

  // For the job that is to be recorded.
  pmu::translate::Controller* controller() const { return controller_.get(); }
  // Finishes the file. If a process outside could have changed a mapped file, it replays the run once, and throws if
  // that diverges. Returns a warning if that replay could not be made.
  std::optional<std::string> keep(const pmu::Measurement& measurement);
  const trace::Writer& writer() const { return writer_; }

 private:
  std::optional<std::string> verify();

  trace::Writer writer_;
  std::set<std::string> doubtful_files_;
  std::shared_ptr<pmu::translate::Controller> controller_;
  bool kept_ = false;
};

}  // namespace tally::replay
