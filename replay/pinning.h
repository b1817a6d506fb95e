// Running a program so that it does the same work every time. docs/determinism.md has what is pinned, and how.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace tally::pmu::translate {
class Controller;
}

namespace tally::replay {

// Pinning and replay stand on the translate engine.
#if defined(__x86_64__)
inline constexpr bool is_supported = true;
#else
inline constexpr bool is_supported = false;
#endif

struct Pins {
  static constexpr uint64_t usual_clock_speed = 100;

  bool deterministic = false;
  std::string cpu_profile = "native";
  std::vector<std::string> environment;      // NAME to pass a variable through, or NAME=VALUE
  std::string checkout;                      // a folder that gets the same path wherever it is
  std::vector<std::string> unlisted;         // files that listings of folders leave out
  uint64_t clock_speed = usual_clock_speed;  // in percent
};

// A controller for one run. Where `pins` pin nothing, it only watches. When the run is over, `unpinned_inputs` gets
// those that the program read.
std::shared_ptr<pmu::translate::Controller> make_pinning_controller(
    const Pins& pins, std::vector<std::string>* unpinned_inputs = nullptr);

}  // namespace tally::replay
