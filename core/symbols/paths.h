// File names as debug information gives them.
#pragma once

#include <string>

namespace tally::symbols {

// All before the last slash; "." if there is none.
std::string_view folder_of(std::string_view path);
// `path` itself if it is absolute.
std::string join_path(std::string_view folder, std::string_view path);
// Absolute and with links resolved. For a file that has gone, its folder is resolved instead.
std::string real_path(const std::string& path);
// Without "." and, where it can be done, ".." components.
std::string tidy_path(const std::string& path);
// Whether `tail` is the whole of `path` or its last components.
bool path_ends_with(std::string_view path, std::string_view tail);

}  // namespace tally::symbols
