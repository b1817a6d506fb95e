#pragma once

#include "pmu/sampler/recording.h"

namespace tally::cli {

// Completes the trace of a job, and returns the text that tells the user what is in it.
std::string finish_and_describe(pmu::Recording& recording, const pmu::Job& job, const pmu::Measurement& measurement);

}  // namespace tally::cli
