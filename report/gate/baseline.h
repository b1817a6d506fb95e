// The baseline file: JSON, laid out for review. It has no dates, timings or folders, so the same counts give the same
// bytes. The totals come first, and each function has one line.
#pragma once

#include "report/diff/snapshot.h"

namespace tally::report::gate {

using Baseline = std::map<std::string, diff::Snapshot>;

Baseline parse_baseline(std::string_view text, const std::string& path);
std::string format_baseline(const Baseline& baseline);

}  // namespace tally::report::gate
