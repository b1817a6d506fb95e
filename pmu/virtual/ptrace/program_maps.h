#pragma once

#include "core/fd.h"
#include "pmu/translate/supervisor/guest_thread.h"

namespace tally::pmu::vpmu {

// A file with the text of /proc/PID/maps, but without Tally's memory, which rr would otherwise record and unmap.
Fd program_maps(translate::GuestThread& thread);

}  // namespace tally::pmu::vpmu
