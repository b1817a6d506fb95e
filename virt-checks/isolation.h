// Why no check can hang or take pmucheck down: each runs in a process of its own, against a clock.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace tally::checks {

struct Isolated {
  std::string output;  // cut off at 16 MiB
  bool timed_out = false;
  int signal = 0;  // that it died of, otherwise
};

// Calls `work` in a child, with the descriptor to write its answer to. Signals have their defaults there.
Isolated isolate(uint64_t nanoseconds, const std::function<void(int output)>& work);

}  // namespace tally::checks
