#pragma once

#include <set>
#include <string>

namespace tally::pmu {

// For each Node, Java or Python among the modules at these paths, how to have it name the functions that it runs.
std::set<std::string> hints_for_runtimes(const std::set<std::string>& module_paths);

}  // namespace tally::pmu
