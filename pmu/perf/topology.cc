#include "pmu/perf/topology.h"

#include <algorithm>

#include "core/host/cpu.h"
#include "core/text.h"

namespace tally::pmu::perf {

Topology read_topology(const host::Source& source) {
  Topology topology;
  for (const int cpu : host::read_online_cpus(source)) {
    const auto number = [&](std::string_view file) {
      const std::string path = fmt::format("/sys/devices/system/cpu/cpu{}/topology/{}", cpu, file);
      return static_cast<int>(source.read_number(path).value_or(-1));
    };
    topology.push_back({.cpu = cpu, .socket = number("physical_package_id"), .core = number("core_id")});
  }
  for (const std::string& name : source.list("/sys/devices/system/node")) {
    const auto node = name.starts_with("node") ? parse_unsigned(name.substr(4), 10) : std::nullopt;
    if (!node) continue;
    const auto cpus = parse_cpu_list(source.read_line(fmt::format("/sys/devices/system/node/{}/cpulist", name)));
    for (trace::Cpu& cpu : topology) {
      if (cpus && std::ranges::binary_search(*cpus, cpu.cpu)) cpu.node = static_cast<int>(*node);
    }
  }
  return topology;
}

int socket_of(const Topology& topology, int cpu) {
  const auto found = std::ranges::find(topology, cpu, &trace::Cpu::cpu);
  return found == topology.end() ? -1 : found->socket;
}

}  // namespace tally::pmu::perf
