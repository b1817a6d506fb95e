// The baseline file: JSON, laid out for review, with a line for each figure. It has no dates or timings, so the same
// counts give the same bytes.
#pragma once

#include "report/diff/snapshot.h"

namespace tally::report::gate {

using Baseline = std::map<std::string, diff::Snapshot>;

// With the profiles of the detail file, where that is there and belongs to it.
Baseline load_baseline(const std::string& path);
// Writes the detail file too.
void save_baseline(const Baseline& baseline, const std::string& path);

// All that a baseline keeps of a run, on one line.
std::string totals_text(const diff::Snapshot& run);

}  // namespace tally::report::gate
