#pragma once

#include <string>

#include "core/types.h"

namespace tally::replay {

// The floating-point and vector registers, as XSAVE lays them out, or FXSAVE on a CPU with no more.
std::string read_vector_state(Tid tid);
void write_vector_state(Tid tid, std::string state);
// As the kernel does for a signal handler.
void reset_vector_state(Tid tid);

}  // namespace tally::replay
