// Hosts for the simulator, in the text form that host::RecordedSource reads.
#pragma once

#include <string>

namespace tally::pmu::sim {

// Each has four CPUs, a PMU, a recent kernel and an unprivileged user whom the sysctls allow everything.
std::string intel_host(unsigned model, std::string_view name, bool has_tsx = false);
std::string amd_host(unsigned family, unsigned model, std::string_view name);
// With `small_part`, CPUs 2 and 3 are of that kind.
std::string arm_host(unsigned part, unsigned small_part = 0);
// An Alder Lake: CPUs 0 and 1 are performance cores, and 2 and 3 efficiency cores.
std::string hybrid_host();

// To be appended to an x86 host: it runs under the hypervisor with this CPUID signature.
std::string guest_of(const std::string& host, std::string_view signature);

}  // namespace tally::pmu::sim
