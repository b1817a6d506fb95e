// What a clone or clone3 call asks for, read from a task that is stopped in it.
#pragma once

#include "core/process/seccomp.h"
#include "core/process/task.h"

namespace tally::process {

// Nothing for any other call.
std::optional<uint64_t> clone_flags(Task& task);

// Throws if the call would start a thread that no tracer is told of. It would go uncounted, and under a filter of
// stop_at_syscalls() its calls would fail.
void refuse_untraced_thread(Task& task);
// Adds the stops that this needs.
void watch_for_untraced_threads(std::vector<SeccompRule>& rules);

}  // namespace tally::process
