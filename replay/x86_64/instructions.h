#pragma once

#include "core/process/task.h"

namespace tally::replay {

// Whether the next instruction has a rep prefix. Such a one can be stopped half-way, at a place that no count names.
bool is_at_string_instruction(process::Task& task);

}  // namespace tally::replay
