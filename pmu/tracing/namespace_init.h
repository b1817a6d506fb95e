// The first process of a pid namespace is immune to signals that it does not handle. The kernel lifts that for a fault
// only if the process is not traced, so under a tracer the faulting instruction would run again for ever.
#pragma once

#include "core/process/tracer.h"

namespace tally::pmu {

// For a stopped thread that has been given this signal, and has neither died nor entered a handler.
bool has_survived_own_fault(const process::Task& task, const siginfo_t& info);
// Ends its process by SIGSEGV. `instruction` is a system call instruction that it may run.
void end_by_fault(process::Tracer& tracer, process::Task& task, Address instruction);

}  // namespace tally::pmu
