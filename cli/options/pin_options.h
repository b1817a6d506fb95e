#pragma once

#include "cli/command.h"
#include "pmu/engine.h"
#include "replay/pinning.h"

namespace tally::cli {

// --deterministic with its options, and --cpu-profile.
class PinOptions {
 public:
  void declare(Options& options);

  bool given() const;
  // Throws if the options contradict each other.
  const replay::Pins& pins() const;
  // Gives the job a controller for one run, if anything is to be pinned. This object must outlive that run.
  void apply(pmu::Job& job);

 private:
  const char* option_for_deterministic() const;

  replay::Pins pins_;
  std::shared_ptr<pmu::translate::Controller> controller_;
};

}  // namespace tally::cli
