#pragma once

#include "core/trace/trace.h"

namespace tally::pmu::perf_import {

struct Imported {
  std::string path;
  trace::Header header;
  trace::Summary summary;
  uint64_t samples = 0;
  uint64_t truncated_samples = 0;
};

// Converts a perf.data file to a trace, unwinding and naming its stacks from this machine's files. `output` is as
// trace::Writer takes it, and is left as it was on an error.
Imported import_perf_data(const std::string& input, const std::string& output);

}  // namespace tally::pmu::perf_import
