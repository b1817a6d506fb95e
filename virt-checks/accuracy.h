#pragma once

#include "virt-checks/check.h"
#include "virt-checks/result.h"

namespace tally::checks {

// Runs every probe, repeatedly, under every event that opens on the site's CPU.
Accuracy measure_accuracy(const Site& site);

// `sorted` skids, by powers of two.
std::vector<SkidHistogram::Bucket> bucket_skids(std::span<const uint64_t> sorted);

}  // namespace tally::checks
