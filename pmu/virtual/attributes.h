// Reading a perf_event_attr from the program, with the checks and errors of the kernel's perf_event_open.
#pragma once

#include <linux/perf_event.h>

#include "core/process/memory.h"

namespace tally::pmu::vpmu {

inline constexpr uint64_t most_samples_per_second = 100'000;

// These return 0 or an errno.
int read_attributes(const process::Memory& memory, Address address, perf_event_attr& attr);
int check_attributes(const perf_event_attr& attr);

}  // namespace tally::pmu::vpmu
