#include "core/process/cpu_visit.h"

namespace tally::process {
namespace {

thread_local unsigned visits = 0;
thread_local cpu_set_t own_cpus{};

}  // namespace

CpuVisit::CpuVisit(int cpu) {
  const cpu_set_t only = only_cpu(cpu);
  if (visits++ == 0) ::sched_getaffinity(0, sizeof own_cpus, &own_cpus);
  // With more CPUs than a cpu_set_t holds, there would be no way back.
  if (CPU_COUNT(&own_cpus) != 0) ::sched_setaffinity(0, sizeof only, &only);
}

CpuVisit::~CpuVisit() {
  if (--visits == 0) ::sched_setaffinity(0, sizeof own_cpus, &own_cpus);
}

bool CpuVisit::is_under_way() { return visits > 0; }

cpu_set_t only_cpu(int cpu) {
  cpu_set_t only{};
  CPU_SET(cpu, &only);
  return only;
}

}  // namespace tally::process
