#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace tally::pmu {

// When recording was paused. Samples are judged by their own time, since they may be read long after it.
class Pauses {
 public:
  void set_paused(bool wanted, uint64_t time) {
    if (wanted != paused()) switches_.push_back(time);
  }
  bool paused() const { return switches_.size() % 2 == 1; }
  bool covers(uint64_t time) const { return (std::ranges::upper_bound(switches_, time) - switches_.begin()) % 2 == 1; }

 private:
  std::vector<uint64_t> switches_;  // pause, resume, pause...
};

}  // namespace tally::pmu
