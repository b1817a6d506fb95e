#include "core/process/shared_cpu.h"

namespace tally::process {

SharedCpu::SharedCpu(Tid tracee) : tracee_(tracee) {
  const int cpu = ::sched_getcpu();
  if (cpu < 0 || ::sched_getaffinity(raw(tracee), sizeof theirs_, &theirs_) != 0) return;
  if (!CPU_ISSET(cpu, &theirs_) || CPU_COUNT(&theirs_) == 1) return;
  shared_ = only_cpu(cpu);
  if (::sched_setaffinity(raw(tracee), sizeof shared_, &shared_) == 0) visit_.emplace(cpu);
}

SharedCpu::~SharedCpu() { unbind(tracee_); }

void SharedCpu::unbind(Tid tid) const {
  cpu_set_t now;
  if (visit_ && ::sched_getaffinity(raw(tid), sizeof now, &now) == 0 && CPU_EQUAL(&now, &shared_)) {
    ::sched_setaffinity(raw(tid), sizeof theirs_, &theirs_);
  }
}

}  // namespace tally::process
