// The names of traces that the user did not name: profile_0001.tally and on, in the current directory.
#pragma once

#include <string>

namespace tally::trace {

// One past the highest number in use.
std::string next_trace_name(const std::string& directory = ".");
// The .tally file that was written last. Throws if there is none.
std::string newest_trace_name();

}  // namespace tally::trace
