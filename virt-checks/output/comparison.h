// Saved results, side by side.
#pragma once

#include <span>

#include "virt-checks/output/page.h"

namespace tally::checks {

struct Comparison {
  // The failures of one host that have the same quirk.
  struct Blocker {
    std::string quirk;
    std::string cause;
    std::string remedy;
    std::string who;
    std::vector<std::string> evidence;
    std::vector<std::string> blocks;  // the names of verdicts
  };
  struct Host {
    std::string file;
    std::string simulated;  // the scenario, if it is one
    std::string taskset;
    std::vector<Blocker> blockers;
  };
  struct Row {
    std::string section;  // "host", "verdicts", "checks" or "accuracy"
    std::string name;
    std::vector<std::string> values;  // one for each host; empty where it has none

    bool differs() const;
  };

  std::vector<Host> hosts;
  std::vector<Row> rows;
};

// Each file is the output of `pmucheck --format json`. Throws if one is not.
Comparison compare_results(std::span<const std::string> paths);

Page comparison_page(const Comparison& comparison);
// As docs/schemas/pmucheck-compare.schema.json describes it.
std::string format_json(const Comparison& comparison);

}  // namespace tally::checks
