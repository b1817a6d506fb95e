#pragma once

#include "core/process/tracer.h"

namespace tally::pmu {

// What a process has asked to happen on SIGTRAP. When a breakpoint or a step traps while that signal is blocked or
// ignored, the kernel unblocks it and resets the action to the default, which would end the program at its next own.
class TrapAction {
 public:
  // After exec: handlers are gone, and an ignored signal stays ignored.
  void program_loaded(process::Task& task);
  // At the entry to rt_sigaction.
  void note_sigaction(process::Task& task);
  void note_delivery();

  bool ignored() const;
  // After a trap of ours, puts back what the kernel has reset. The task must be at a stop that allows RemoteSyscalls,
  // to which `instruction` is passed.
  void repair(process::Tracer& tracer, process::Task& task, Address instruction = {}) const;

 private:
  // The kernel's struct sigaction.
  struct Action {
    uint64_t handler = 0;
    uint64_t flags = 0;
    uint64_t restorer = 0;
    uint64_t mask = 0;
  };

  Action action_;
};

// The union of some masks in /proc/TID/status, such as "SigPnd".
uint64_t status_signals(Tid tid, std::initializer_list<std::string_view> fields);

}  // namespace tally::pmu
