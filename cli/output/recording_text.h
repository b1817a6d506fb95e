#pragma once

#include "pmu/sampler/recording.h"

namespace tally::cli {

// Completes the trace of a job, and returns the text that tells the user what is in it.
std::string finish_and_describe(pmu::Recording& recording, const pmu::Job& job, const pmu::Measurement& measurement);

// The line with which that text ends.
std::string how_to_see(const std::string& path);

}  // namespace tally::cli
