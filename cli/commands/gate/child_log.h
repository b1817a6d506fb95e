#pragma once

#include <string>

namespace tally::cli {

// The standard error of a `tally stat` or `tally record` that the gate has run, taken apart.
struct ChildLog {
  std::string program;  // what the benchmark itself wrote
  std::string error;    // Tally's, with its remedy, in the terms of a suite; empty if there is none
};

// `text` is the end of that file.
ChildLog parse_child_log(std::string text, bool may_have_error);

}  // namespace tally::cli
