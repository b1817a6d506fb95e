// The routines at the start of each arena, which all of its blocks share.
#pragma once

#include <array>

#include "pmu/translate/x86_64/assembler.h"
#include "pmu/translate/x86_64/runtime.h"

namespace tally::pmu::translate {

// Offsets in the arena.
struct Routines {
  uint32_t ask = 0;      // asks for a stub's code through shared memory, and runs on into `trap` if nobody answers
  uint32_t trap = 0;     // stops for the supervisor
  uint32_t trapped = 0;  // the pc at that stop
  // By BranchKind: for a target check or a return that finds another target than it expected.
  std::array<uint32_t, 3> mismatches{};
  // The rest of a paired return. It writes to the stack at one place, and if that faults it can go on unpaired.
  uint32_t paired_return = 0;
  uint32_t return_writes = 0;
  uint32_t unpaired_return = 0;
  uint32_t end = 0;

  uint32_t mismatch(BranchKind branch) const { return mismatches[static_cast<size_t>(branch)]; }
  bool leads_to_trap(uint32_t offset) const { return offset >= ask && offset <= trapped; }
};

Routines emit_routines(Assembler& out);

// Names `node` for the supervisor, and jumps to `routine`, which is Routines::ask or Routines::trap.
void emit_trap(Assembler& out, uint32_t node, uint32_t routine);
inline constexpr uint32_t trap_size = 17;

// Whether this CPU's `loop` instruction is quick. It lets a match fall through where jrcxz would have to branch, but
// it is slow on Intel's cores. Translations differ by this.
bool loop_is_fast();

// Given a value in rcx and the complement of another in r11, falls through if the two are equal, and otherwise goes to
// `target`, which has been emitted already. Afterwards rcx is their difference. No flag changes.
void emit_unless_equal(Assembler& out, uint32_t target);

}  // namespace tally::pmu::translate
