// What pmucheck prints, apart from JSON.
#pragma once

#include "virt-checks/output/page.h"
#include "virt-checks/result.h"

namespace tally::checks {

// The verdicts, each blocker and warning with its remedy, every check, and the accuracy report if there is one.
Page result_page(const Result& result);
// One sentence that answers the question of the required verdict.
std::string answer(const Result& result);
// The required verdict and its first obstacle, in one line.
std::string headline(const Result& result);
// One test case for each check, and one for the required verdict. Only what stands in that verdict's way is a failure.
std::string format_junit(const Result& result);

// As the start of a sentence, unless its first word is a name that has no capital.
std::string capitalised(std::string text);
// "+3", "0" or "-1,200".
std::string format_error(int64_t error);

}  // namespace tally::checks
