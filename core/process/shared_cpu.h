#pragma once

#include <sched.h>

#include <optional>

#include "core/process/cpu_visit.h"
#include "core/types.h"

namespace tally::process {

// Binds the calling thread and a stopped tracee to the CPU that the caller is on, for as long as it lives. The kernel
// would otherwise wake each on an idle CPU, and in a virtual machine that takes longer than the rest of a stop.
// It does nothing unless the tracee may use both that CPU and another.
class SharedCpu {
 public:
  explicit SharedCpu(Tid tracee);
  SharedCpu(const SharedCpu&) = delete;
  SharedCpu& operator=(const SharedCpu&) = delete;
  ~SharedCpu();

  bool is_shared() const { return visit_.has_value(); }
  // For the tracee, or a child that has inherited the binding. It leaves an affinity that someone else has set since.
  void unbind(Tid tid) const;

 private:
  Tid tracee_;
  cpu_set_t theirs_{};
  cpu_set_t shared_{};
  std::optional<CpuVisit> visit_;
};

}  // namespace tally::process
