// Saved results, side by side.
#pragma once

#include <span>

#include "virt-checks/output/page.h"

namespace tally::checks {

struct Comparison {
  struct Row {
    std::string section;  // "host", "verdicts", "checks" or "accuracy"
    std::string name;
    std::vector<std::string> values;  // one for each file; empty where it has none

    bool differs() const;
  };

  std::vector<std::string> files;
  std::vector<std::string> simulated;  // for each file, the scenario or nothing
  std::vector<Row> rows;
};

// Each file is the output of `pmucheck --format json`. Throws if one is not.
Comparison compare_results(std::span<const std::string> paths);

Page comparison_page(const Comparison& comparison);
// As docs/schemas/pmucheck-compare.schema.json describes it.
std::string format_json(const Comparison& comparison);

}  // namespace tally::checks
