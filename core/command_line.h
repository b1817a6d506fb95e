#pragma once

#include <string>
#include <vector>

namespace tally {

// The words of a command that was typed as one string, with a shell's quotes and backslashes. A text that needs more
// of a shell, such as a pipe, a variable or a pattern, becomes `sh -c TEXT`. Throws if a quote is left open.
std::vector<std::string> split_command_line(std::string_view text);
// The reverse, for display.
std::string join_command_line(const std::vector<std::string>& words);

}  // namespace tally
