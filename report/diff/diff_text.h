// A Diff for people to read. Each list of functions or lines is cut after `top` rows.
#pragma once

#include "core/terminal.h"
#include "report/diff/diff.h"

namespace tally::report::diff {

// "+1,200 (+0.03%)", or "no change".
std::string describe_change(Change change);
// One sentence on the verdict and its reasons, with no full stop. Names in it are not escaped.
std::string describe_verdict(const Diff& diff);

// Neither includes the verdict.
std::string to_text(const Diff& diff, size_t top, const Palette& paint = {});
std::string to_markdown(const Diff& diff, size_t top);

}  // namespace tally::report::diff
