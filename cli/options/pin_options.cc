#include "cli/options/pin_options.h"

#include "core/error.h"

namespace tally::cli {

void PinOptions::declare(Options& options) {
  options.flag("--deterministic", pins_.deterministic,
               "Pin addresses, environment, randomness, clocks, process ids and the order of threads");
  options.choice("--cpu-profile", "NAME", pins_.cpu_profile, {"native", "x86-64-v2", "x86-64-v3"},
                 "The processor that the program is told of");
  options.add("--env", "NAME", "With --deterministic, pass this variable through; NAME=VALUE sets it",
              [this](const std::string& request) {
                if (request.empty() || request.starts_with('=')) {
                  throw Error(fmt::format("--env cannot be '{}'", request), "give NAME or NAME=VALUE");
                }
                pins_.environment.push_back(request);
              });
}

const replay::Pins& PinOptions::pins() const {
  if (!pins_.environment.empty() && !pins_.deterministic) {
    throw Error("--env needs --deterministic", "without that, the program gets the whole environment");
  }
  return pins_;
}

void PinOptions::apply(pmu::Job& job) {
  if (!given()) return;
  controller_ = replay::make_pinning_controller(pins());
  job.software.controller = controller_.get();
}

}  // namespace tally::cli
