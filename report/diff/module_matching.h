#pragma once

#include "report/diff/snapshot.h"

namespace tally::report::diff {

// Renames places so that equal names mean the same code in both runs. The sum of each run's costs stays as it is.
//
// - A module that has another name or version in the new run takes that name in the old.
// - A module that has debug information in only one run becomes one function.
// - Code with no symbols is named by its address. Where the addresses have moved, a module's becomes one function.
void match_modules(Places& before, Places& after);

}  // namespace tally::report::diff
