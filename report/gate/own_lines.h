#pragma once

#include "report/diff/snapshot.h"

namespace tally::report::gate {

// Finds the source files of a run's charges in the checkout. Each gets its path from there, and each line a hash of
// its text, by which it is known again when an edit has moved it.
void identify_own_lines(diff::Snapshot& run, const std::string& checkout);

}  // namespace tally::report::gate
