// The parts of `record`, `replay` and `diverge` that concern replayable recordings.
#pragma once

#include "cli/options/engine_options.h"
#include "cli/options/pin_options.h"
#include "replay/replaying.h"

namespace tally::cli {

// --replayable, and the options that go with it.
class ReplayableOptions {
 public:
  void declare(Options& options);

  bool given() const { return replayable_ || until_failure_ || seed_ || most_runs_; }
  // Returns the exit status.
  int record(const pmu::Target& target, std::optional<uint64_t> duration, const std::string& path,
             const EngineOptions& engines, const PinOptions& pins) const;

 private:
  bool replayable_ = false;
  bool until_failure_ = false;
  std::optional<uint64_t> seed_;
  std::optional<uint64_t> most_runs_;
};

// The events that every recording and plain replay counts.
std::vector<events::Event> replay_events();

// The options of `tally replay` that ask for it.
std::vector<std::string> destination_options(const replay::Destination& destination);

// Runs `work`. If a replay diverges in it, prints the evidence before the error goes on its way.
int showing_divergence(const std::function<int()>& work);

}  // namespace tally::cli
