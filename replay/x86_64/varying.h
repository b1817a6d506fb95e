// The instructions whose results depend on the machine or the moment.
#pragma once

#include "core/process/registers.h"
#include "replay/x86_64/cpu_profile.h"

namespace tally::replay {

enum class Varying : uint8_t { cpuid, xgetbv, rdtsc, rdtscp, rdrand, rdseed, rdpid };

// Whether identify_varying() can be asked about these bytes, which may come from a damaged recording.
bool can_be_varying(Bytes instruction);
Varying identify_varying(Bytes instruction);
std::string_view to_string(Varying kind);
constexpr bool reads_timestamp(Varying kind) { return kind == Varying::rdtsc || kind == Varying::rdtscp; }
constexpr bool reads_randomness(Varying kind) { return kind == Varying::rdrand || kind == Varying::rdseed; }

// Sets the registers as the instruction would on CPU 0. `value` is the timestamp or random number, if it reads one.
void perform_varying(Bytes instruction, CpuProfile& cpu, uint64_t value, process::Registers& registers);
// The `value` that this machine would give now.
uint64_t real_value(Varying kind);

}  // namespace tally::replay
