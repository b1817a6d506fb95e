// The state in which the kernel starts a program.
#pragma once

#include "core/process/launch.h"
#include "core/process/startup_table.h"

namespace tally::replay {

using process::StartupTable;

// Turns address randomisation off for a command and its descendants, where that is allowed.
void fix_layout(process::Command& command);
bool has_fixed_layout(Pid pid);
// Has a command start with no signal blocked or ignored, whatever its caller's are.
void reset_signals(process::Command& command);

}  // namespace tally::replay
