// Moves what the kernel has mapped at exec to the addresses of layout.h. That needs no personality(2), which containers
// forbid.
#pragma once

#include "core/process/tracer.h"
#include "replay/pin/checkout_paths.h"

namespace tally::replay {

// It takes prctl(PR_SET_MM_MAP), which any user may call if the kernel has CONFIG_CHECKPOINT_RESTORE.
bool can_place_programs();
// For a task that has just left exec.
void place_program(process::Tracer& tracer, process::Task& task, Address mappings_end, const CheckoutPaths& paths);

}  // namespace tally::replay
