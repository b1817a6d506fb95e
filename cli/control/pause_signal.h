#pragma once

#include <atomic>
#include <thread>

#include "pmu/sampler/recorder.h"

namespace tally::cli {

// While one exists, SIGUSR2 pauses and resumes the recorder, and says so on standard error.
class PauseSignal {
 public:
  explicit PauseSignal(pmu::Recorder& recorder);
  ~PauseSignal();

 private:
  std::atomic<bool> ending_ = false;
  std::thread thread_;
};

}  // namespace tally::cli
