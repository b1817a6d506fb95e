#include "pmu/translate/code/jump_profile.h"

namespace tally::pmu::translate {

std::vector<uint32_t> JumpProfile::rarely_taken() const {
  std::vector<uint32_t> jumps = expected_;
  std::erase_if(jumps, [&](uint32_t jump) { return savings_.contains(jump); });
  for (const auto& [jump, saving] : savings_) {
    if (saving > 0) jumps.push_back(jump);
  }
  std::ranges::sort(jumps);
  return jumps;
}

}  // namespace tally::pmu::translate
