#pragma once

#include <vector>

#include "core/process/task.h"

namespace tally::replay {

// The words of the robust mutexes that a thread holds, which the kernel marks when it dies.
std::vector<Address> robust_futexes(Tid tid, const process::Memory& memory);
inline std::vector<Address> robust_futexes(process::Task& task) { return robust_futexes(task.tid(), task.memory()); }

// If a word names `owner`, marks it as the kernel does for a dead one.
void abandon_futex(const process::Memory& memory, Address word, uint32_t owner);

}  // namespace tally::replay
