// What --verbose shows: the reason for each decision.
#pragma once

#include <fmt/core.h>

namespace tally {

void set_verbose(bool verbose);
bool is_verbose();
// One line on standard error, after the program's name. `text` is made printable.
void log_line(std::string_view text);

template <typename... Args>
void explain(fmt::format_string<Args...> format, Args&&... args) {
  if (is_verbose()) log_line(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace tally
