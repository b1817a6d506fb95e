// What pmucheck prints, apart from JSON.
#pragma once

#include "virt-checks/output/page.h"
#include "virt-checks/result.h"

namespace tally::checks {

// The verdicts, each blocker and warning with its remedy, every check, and the accuracy report if there is one.
Page result_page(const Result& result);
// The required verdict and its first obstacle, in one line.
std::string headline(const Result& result);
// One test case for each check, and one for the required verdict. Only what stands in that verdict's way is a failure.
std::string format_junit(const Result& result);

// "+3", "0" or "-1,200".
std::string format_error(int64_t error);

}  // namespace tally::checks
