#pragma once

#include <optional>
#include <string>

namespace tally {

// The file that debug information calls `recorded`: at that path, or under `root` by the longest end of that path. A
// program may have been built in another copy of the project, or with its folder left out.
std::optional<std::string> find_source_file(std::string_view recorded, const std::string& root);

}  // namespace tally
