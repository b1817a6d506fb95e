// Running a command several times, to see how far its counts move and why.
#pragma once

#include <sys/types.h>

#include <set>

#include "cli/options/pin_options.h"
#include "cli/toolkit.h"
#include "core/json_fwd.h"

namespace tally::cli {

// Lets each run read the same standard input, if that is a file.
class InputMark {
 public:
  InputMark();
  void rewind() const;

 private:
  off_t position_;
};

struct Spread {
  uint64_t least = UINT64_MAX;
  uint64_t most = 0;

  void add(uint64_t value);
  uint64_t width() const { return most - least; }
};

struct VaryingFunction {
  size_t event = 0;
  std::string module;
  std::string function;
  Spread spread;
};

struct Repetition {
  pmu::Measurement first;                     // with the first exit status that is not 0
  std::vector<std::vector<uint64_t>> values;  // by event, then by run
  bool explained = false;                     // whether the next two could be found out
  std::vector<VaryingFunction> functions;     // by event, and then widest first
  std::set<std::string> unpinned_inputs;
};

Repetition repeat_job(const pmu::Job& job, const EngineOptions& engines, PinOptions& pins, uint64_t runs);
std::string format_repetition(const pmu::Job& job, const Repetition& repetition);
Json repetition_json(const pmu::Job& job, const Repetition& repetition);

}  // namespace tally::cli
