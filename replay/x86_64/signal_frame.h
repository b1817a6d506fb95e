// The frame that the kernel builds for a signal handler.
#pragma once

#include "core/process/task.h"

namespace tally::replay {

// At the first instruction of a signal handler, the frame that the kernel has built. Nothing anywhere else.
std::optional<AddressRange> handler_frame(process::Task& task);

// At a signal handler's first instruction, the registers of the code that it interrupted.
std::optional<process::Registers> interrupted_registers(process::Task& task);

}  // namespace tally::replay
