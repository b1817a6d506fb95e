#pragma once

#include "core/process/startup_table.h"
#include "pmu/translate/supervisor/supervisor.h"
#include "replay/log/event.h"

namespace tally::replay {

// Gives a program that has just been loaded the substitute vDSO in place of the kernel's. If the program has taken that
// address, it gets none, and this returns false. The caller stores the table.
bool substitute_vdso(pmu::translate::GuestThread& thread, process::StartupTable& table);
// Adds it to an exec event, so that a replay has the same.
void note_vdso(RecordedEvent& exec);

}  // namespace tally::replay
