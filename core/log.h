// What --verbose shows: the reason for each decision.
#pragma once

#include <fmt/core.h>

#include <string>
#include <vector>

namespace tally {

void set_verbose(bool verbose);
bool is_verbose();
// One line on standard error, after the program's name. `text` is made printable.
void log_line(std::string_view text);

// A command's first explanations are kept for the journal, with or without --verbose.
bool wants_explanations();
void add_explanation(std::string text);
std::vector<std::string> take_explanations();

template <typename... Args>
void explain(fmt::format_string<Args...> format, Args&&... args) {
  if (wants_explanations()) add_explanation(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace tally
