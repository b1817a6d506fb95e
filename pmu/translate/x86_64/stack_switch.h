#pragma once

#include "core/types.h"

namespace tally::pmu::translate {

// Whether a function saves the stack pointer and loads another before it calls anything, as swapcontext and the
// switching routines of coroutine libraries do.
bool switches_stack(Bytes function);

}  // namespace tally::pmu::translate
