// What `tally diff` and `tally gate` share.
#pragma once

#include "cli/command.h"
#include "core/terminal.h"
#include "report/diff/diff.h"

namespace tally::cli {

inline constexpr int status_regressed = 1;
inline constexpr int status_not_comparable = 3;

struct ComparisonOptions {
  report::diff::Rules rules;  // only the limits
  std::string format = "text";
  std::string output = "-";
  std::optional<uint64_t> top;

  void declare(Options& options, std::vector<std::string> formats);
  size_t rows() const;
  Palette palette() const;
  void write(std::string_view text) const;
};

}  // namespace tally::cli
