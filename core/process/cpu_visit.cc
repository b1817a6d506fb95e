#include "core/process/cpu_visit.h"

namespace tally::process {
namespace {

thread_local unsigned visits = 0;

}  // namespace

CpuVisit::CpuVisit(int cpu) {
  const cpu_set_t only = only_cpu(cpu);
  if (::sched_getaffinity(0, sizeof before_, &before_) == 0) ::sched_setaffinity(0, sizeof only, &only);
  ++visits;
}

CpuVisit::~CpuVisit() {
  ::sched_setaffinity(0, sizeof before_, &before_);
  --visits;
}

bool CpuVisit::is_under_way() { return visits > 0; }

cpu_set_t only_cpu(int cpu) {
  cpu_set_t only{};
  CPU_SET(cpu, &only);
  return only;
}

}  // namespace tally::process
