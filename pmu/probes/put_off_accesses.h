#pragma once

#include "core/process/task.h"
#include "pmu/probes/triggers.h"

namespace tally::pmu::probes {

// Where a watchpoint traps before the access, a signal handler can come between the two. The access then traps again
// after the handler, and this tells that second hit of one thread from a new access.
class PutOffAccesses {
 public:
  // With those of one stop.
  void note_hits(process::Task& task, std::span<const Triggers::Hit> hits);
  void note_signal(process::Task& task, int signal);
  // True once for each access that was put off.
  bool take_repeat(const Triggers::Hit& hit);

 private:
  std::vector<Triggers::Hit> begun_;
  process::Registers begun_with_;
  std::vector<Triggers::Hit> put_off_;
};

}  // namespace tally::pmu::probes
