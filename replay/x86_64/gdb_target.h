// An x86-64 Linux thread, in gdb's terms.
#pragma once

#include "pmu/observer.h"

namespace tally::replay {

// The XML that names the registers.
std::string target_description();
// Their bytes, in that order.
std::string register_bytes(pmu::Thread& thread);
// gdb numbers signals in its own way.
int gdb_signal(int signal);

}  // namespace tally::replay
