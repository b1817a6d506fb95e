// The kernel's vDSO reads the time from shared memory, where it can be neither pinned nor recorded. Such runs get this
// one instead, whose functions make system calls.
#pragma once

#include "core/process/maps.h"

extern "C" const uint8_t tally_vdso_begin[], tally_vdso_end[];

namespace tally::process {

// Below where linkers put programs, and the same on every kernel.
inline constexpr AddressRange substitute_vdso_range{{0x70000}, {0x71000}};

inline Bytes substitute_vdso() { return {&tally_vdso_begin[0], &tally_vdso_end[0]}; }

// To the kernel it is anonymous memory.
inline void name_substitute_vdso(MapEntry& entry) {
  if (entry.range == substitute_vdso_range && entry.executable && !entry.writable && entry.path.empty())
    entry.path = "[vdso]";
}

}  // namespace tally::process
