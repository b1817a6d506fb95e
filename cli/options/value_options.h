#pragma once

#include "cli/command.h"
#include "pmu/engine.h"

namespace tally::cli {

// --where and --weight.
void declare_value_query(Options& options, std::optional<std::string>& where, std::optional<std::string>& weight);

// Those two, and --values, for the commands that run a program.
class ValueOptions {
 public:
  void declare_query(Options& options) { declare_value_query(options, settings_.where, settings_.weight); }
  void declare(Options& options);

  bool given() const { return settings_.any(); }
  // For a job that has its events. Throws if they have no values, or on an expression's bad syntax.
  void apply(pmu::Job& job, bool is_replay = false) const;

 private:
  pmu::ValueSettings settings_;
};

}  // namespace tally::cli
