// The calls that start a task, and what one asks for, read from a task that is stopped in it.
#pragma once

#include "core/process/task.h"

namespace tally::process {

// Whether it is fork, vfork, clone or clone3.
bool starts_task(long syscall_number);

// Nothing for any call but clone and clone3.
std::optional<uint64_t> clone_flags(Task& task);

}  // namespace tally::process
