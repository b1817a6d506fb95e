#pragma once

#include "core/host/source.h"
#include "core/trace/trace.h"

namespace tally::pmu::perf {

// The online CPUs in order, each with its socket, core and NUMA node.
using Topology = std::vector<trace::Cpu>;

Topology read_topology(const host::Source& source = host::this_machine());
// -1 if unknown.
int socket_of(const Topology& topology, int cpu);

}  // namespace tally::pmu::perf
