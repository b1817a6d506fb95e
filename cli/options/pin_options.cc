#include "cli/options/pin_options.h"

#include "core/error.h"
#include "core/scratch.h"
#include "core/text.h"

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
  options.text("--checkout", "DIR", pins_.checkout,
               "With --deterministic, give this folder the same path wherever it is, and sort listings of folders");
  options.list("--unlisted", "FILE", pins_.unlisted, "With --checkout, leave this file out of listings. May repeat");
  options.add("--clock-speed", "PERCENT", "With --deterministic, run the clock faster or slower (default 100)",
              [this](const std::string& text) {
                constexpr uint64_t fastest = 10'000;
                pins_.clock_speed = parse_unsigned(text.substr(0, text.size() - text.ends_with('%')), 10).value_or(0);
                if (pins_.clock_speed != 0 && pins_.clock_speed <= fastest) return;
                throw Error(fmt::format("--clock-speed cannot be '{}'", text),
                            fmt::format("give a whole percentage from 1 to {}", fastest));
              });
}

bool PinOptions::given() const {
  return pins_.deterministic || pins_.cpu_profile != "native" || !pins_.environment.empty() ||
         option_for_deterministic() != nullptr || !pins_.unlisted.empty();
}

const char* PinOptions::option_for_deterministic() const {
  if (!pins_.checkout.empty()) return "--checkout";
  return pins_.clock_speed != replay::Pins::usual_clock_speed ? "--clock-speed" : nullptr;
}

const replay::Pins& PinOptions::pins() const {
  if (!pins_.environment.empty() && !pins_.deterministic) {
    throw Error("--env needs --deterministic", "without that, the program gets the whole environment");
  }
  if (const char* option = option_for_deterministic(); option != nullptr && !pins_.deterministic) {
    throw Error(fmt::format("{} needs --deterministic", option), "add that");
  }
  if (!pins_.unlisted.empty() && pins_.checkout.empty()) throw Error("--unlisted needs --checkout", "add that");
  return pins_;
}

void PinOptions::apply(pmu::Job& job) {
  if (!pins_.checkout.empty()) job.software.project_root = absolute_path(pins_.checkout);
  if (!given()) return;
  controller_ = replay::make_pinning_controller(pins());
  job.software.controller = controller_.get();
}

}  // namespace tally::cli
