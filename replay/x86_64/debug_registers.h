// Hardware watchpoints in a replayed thread.
#pragma once

#include "core/process/task.h"

namespace tally::replay {

struct Watch {
  AddressRange range;
  bool reads_too = false;

  bool operator==(const Watch&) const = default;
};

// Whether the four debug registers can hold them all.
bool watches_fit(std::span<const Watch> watches);
// A hit gives SIGTRAP with TRAP_HWBKPT, after the instruction.
void set_watches(Tid tid, std::span<const Watch> watches);
const Watch& watch_that_hit(Tid tid, std::span<const Watch> watches);

// After a hit: whether a string instruction caused it and has yet to finish.
bool is_amid_watched_string(process::Task& task, const Watch& watch);

}  // namespace tally::replay
