// The registers of a sample, by perf's numbers for them.
#pragma once

#include <vector>

#include "core/process/memory.h"
#include "core/process/registers.h"

namespace tally::pmu::vpmu {

bool is_register_mask(uint64_t mask);
std::vector<uint64_t> sampled_registers(const process::Registers& registers, uint64_t mask);
// The pc, and then the return addresses that the frame pointers lead to, as the kernel finds them.
std::vector<uint64_t> walk_frames(const process::Registers& registers, const process::Memory& memory, size_t most);

}  // namespace tally::pmu::vpmu
