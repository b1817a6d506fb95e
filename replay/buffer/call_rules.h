#pragma once

#include <string>
#include <vector>

#include "core/process/seccomp.h"
#include "replay/buffer/protocol.h"

namespace tally::replay {

// What the supervisor must see, besides all that the handler cannot do.
struct BufferLimits {
  std::vector<process::SeccompRule> must_stop;
  std::vector<std::string> special_paths;  // how they start; for a pinned run
};

// The calls that the handler may make in a run of that mode, with their memory as the table of system calls has it.
buffer::Rules make_call_rules(buffer::Mode mode, const BufferLimits& limits);

// Whether calls of this number can go without a stop in any run. Schedules depend on it.
bool is_quick_call(long number);

}  // namespace tally::replay
