#include "core/process/shared_cpu.h"

namespace tally::process {
namespace {

thread_local bool is_sharing_cpu = false;

}  // namespace

SharedCpu::SharedCpu(Tid tracee) : tracee_(tracee) {
  const int cpu = ::sched_getcpu();
  if (cpu < 0 || ::sched_getaffinity(0, sizeof own_, &own_) != 0) return;
  if (::sched_getaffinity(raw(tracee), sizeof theirs_, &theirs_) != 0 || !CPU_ISSET(cpu, &theirs_)) return;
  CPU_SET(cpu, &shared_);
  is_sharing_cpu = ::sched_setaffinity(raw(tracee), sizeof shared_, &shared_) == 0;
  if (is_sharing_cpu) ::sched_setaffinity(0, sizeof shared_, &shared_);
}

SharedCpu::~SharedCpu() {
  if (!is_sharing_cpu) return;
  unbind(tracee_);
  ::sched_setaffinity(0, sizeof own_, &own_);
  is_sharing_cpu = false;
}

void SharedCpu::unbind(Tid tid) const {
  cpu_set_t now;
  if (is_sharing_cpu && ::sched_getaffinity(raw(tid), sizeof now, &now) == 0 && CPU_EQUAL(&now, &shared_)) {
    ::sched_setaffinity(raw(tid), sizeof theirs_, &theirs_);
  }
}

bool SharedCpu::is_active() { return is_sharing_cpu; }

}  // namespace tally::process
