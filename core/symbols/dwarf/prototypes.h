// Finding a function's arguments at its entry.
//
// Only registers and constants are used, and never memory, so that a log of the registers gives what a stop would.
#pragma once

#include "core/symbols/dwarf/calling_convention.h"

namespace tally::symbols {

// How far the calling convention can be relied on.
enum class Linkage {
  external,
  local,      // LLVM may have changed it, and kept the name
  rewritten,  // a clone, or an inlined copy
};

// `function` is the DIE of the code at `entry`. Nothing if it declares no parameters, as in assembly or with -g1.
std::optional<Prototype> read_prototype(Dwarf_Die function, Vaddr entry, Architecture architecture, Linkage linkage);

}  // namespace tally::symbols
