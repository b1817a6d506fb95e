// Which differences between the conditions of two runs keep the gate from comparing them.
#pragma once

#include "report/diff/snapshot.h"

namespace tally::report::gate {

inline constexpr std::string_view failed_commands_condition = "failed commands in pipelines";
inline constexpr std::string_view variable_condition = "the variable ";  // and its name

// Differences that may or may not move a count. They stand in the way only if one has moved.
struct Doubts {
  bool has_older_pins = false;
  std::vector<std::string> host_differences;  // each as "user was uid 0, and is now uid 1000"
};

// Takes those out of the two runs' conditions, and puts each run's command in.
Doubts settle_conditions(diff::Snapshot& before, diff::Snapshot& after);

}  // namespace tally::report::gate
