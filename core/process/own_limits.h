// The resource limits that a user sets are meant for the program, and Tally inherits them too.
#pragma once

#include <functional>

namespace tally::process {

// Runs `work` with as many descriptors as the hard limit allows, with stacks of the usual size whatever the limit on
// those, and with EFBIG in place of death by SIGXFSZ. Call it once, before any thread is started.
int run_with_own_limits(const std::function<int()>& work);

// Undoes what exec would pass on of that. It is async-signal-safe.
void restore_inherited_limits();

}  // namespace tally::process
