// Fills a unit with translations, a batch at a time: the Explorer finds the code, the Emitter writes its blocks, and
// the Linker connects them.
#pragma once

#include "pmu/translate/code/unit.h"

namespace tally::pmu::translate {

// Where a unit's code is read from: any process that maps it.
struct CodeReader {
  const process::Memory& memory;
  Pid pid;
};

// Makes what is requested, and more of the code around it, unless it is there. The unit must have room.
// Returns the block's first node, or no_node if there is no code to read.
NodeId translate(Unit& unit, const Request& request, const CodeReader& reader);

// Translates the next hint. The unit must have one.
void take_hint(Unit& unit, const CodeReader& reader);

// The cache offset of a copy of a body's first `count` instructions, which stops after them.
uint32_t prefix_of(Unit& unit, NodeId body, unsigned count);

}  // namespace tally::pmu::translate
