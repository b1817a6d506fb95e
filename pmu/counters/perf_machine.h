// This machine, through the counter interface.
#pragma once

#include "pmu/counters/machine.h"

namespace tally::pmu::counters {

// Its run() turns on every perf event that the calling thread has opened, so use it in a process of its own.
std::unique_ptr<Machine> make_perf_machine();

// How many interrupts a CPU has taken, given the text of /proc/interrupts.
std::optional<uint64_t> count_interrupts(std::string_view table, int cpu);

}  // namespace tally::pmu::counters
