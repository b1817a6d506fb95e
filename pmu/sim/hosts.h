// Hosts for the simulator, in the text form that host::RecordedSource reads. Lines that are appended override these.
#pragma once

#include <string>

#include "core/host/cpu.h"

namespace tally::pmu::sim {

// Each has four CPUs, a PMU, a recent kernel and an unprivileged user whom the sysctls allow everything.
std::string intel_host(unsigned model, std::string_view name, bool has_tsx = false);
std::string amd_host(unsigned family, unsigned model, std::string_view name);
// With `small_part`, CPUs 2 and 3 are of that kind, under the same PMU.
std::string arm_host(unsigned part, unsigned small_part = 0);
// An Alder Lake: CPUs 0 and 1 are performance cores, and 2 and 3 efficiency cores.
std::string hybrid_host();

// The x86 host under the hypervisor with this CPUID signature.
std::string guest_of(const std::string& host, std::string_view signature);
// The host with its CPU and PMU replaced. A small core of a hybrid comes with the large ones.
std::string with_cpu(const std::string& host, const host::CpuId& id);

// Lines to append.
std::string sysctl_line(std::string_view name, int value);
std::string dmi_lines(std::string_view vendor, std::string_view product);

}  // namespace tally::pmu::sim
