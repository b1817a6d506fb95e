// `tally stat --repeat`: how far the counts of a command move, and why.
#pragma once

#include "cli/options/engine_options.h"
#include "cli/options/pin_options.h"
#include "core/json_fwd.h"
#include "replay/repeating.h"
#include "report/diff/spread.h"

namespace tally::cli {

struct Repetition : replay::RepeatedRuns {
  bool explained = false;  // whether the functions and the inputs could be found out
  std::vector<report::diff::VaryingFunction> functions;
};

Repetition repeat_job(const pmu::Job& job, const EngineOptions& engines, const PinOptions& pins, uint64_t runs);
std::string format_repetition(const pmu::Job& job, const Repetition& repetition);
Json repetition_json(const pmu::Job& job, const Repetition& repetition);

}  // namespace tally::cli
