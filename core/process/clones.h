// What a clone or clone3 call asks for, read from a task that is stopped in it.
#pragma once

#include "core/process/task.h"

namespace tally::process {

// Nothing for any other call.
std::optional<uint64_t> clone_flags(Task& task);

}  // namespace tally::process
