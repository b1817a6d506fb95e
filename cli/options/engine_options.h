#pragma once

#include "cli/command.h"
#include "pmu/measure.h"

namespace tally::cli {

// Every engine, as it is by default.
pmu::Toolkit default_toolkit();

// The options that choose and control engines, shared by the commands that run a program.
class EngineOptions {
 public:
  void declare(Options& options);

  // The engine that measure() would use for each event. Throws if there is none, before anything is run or written.
  std::vector<std::string> check(pmu::Job job) const;
  pmu::Measurement measure(pmu::Job job) const;
  bool allows_translation() const { return engine_ == "auto" || engine_ == "translate"; }

 private:
  void apply(pmu::Job& job) const;

  std::string engine_ = "auto";
  std::vector<std::string> regions_;
  std::string model_;
  bool no_cache_ = false;
};

}  // namespace tally::cli
