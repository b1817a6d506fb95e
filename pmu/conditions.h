// What changes a count though the program stays the same. `tally diff` compares no runs that differ in these.
#pragma once

#include <set>

#include "pmu/engine.h"

namespace tally::pmu {

// Whether a module's path is that of a C library.
bool is_libc(std::string_view path);
// The value of the condition "libc", for a run that loaded these.
std::string describe_libcs(const std::set<std::string>& paths);

// Adds "cpu_profile" and "libc", unless an engine has.
void add_default_conditions(const Target& target, Measurement& measurement);

}  // namespace tally::pmu
