#pragma once

#include "report/diff/diff.h"

namespace tally::report::diff {

// Fills in the functions and lines of `event`, in no particular order. The changes of either list add up to the
// change of the sum of the places.
//
// The two runs may be of programs with different names, built in different folders. So a function is known by its
// name alone, unless one run has that name in several modules; and a source file by the last part of its path.
void add_place_changes(Places before, Places after, EventDiff& event);

}  // namespace tally::report::diff
