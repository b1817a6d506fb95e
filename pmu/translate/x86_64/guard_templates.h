// The code that checks a block of changeable code against self-modification before it runs.
#pragma once

#include "pmu/translate/x86_64/liveness.h"

namespace tally::pmu::translate {

struct SmcGuard {
  uint32_t switch_at = 0;           // the place for Assembler::overwrite_with_jump()
  std::vector<uint32_t> on_change;  // the fields of the branches that are taken if the bytes differ
};
// `expected` is what the program's memory must still hold at `address`. Unless that is empty, the flags are saved, and
// free for use until emit_guard_end().
SmcGuard emit_smc_guard(Assembler& out, Address address, Bytes expected);
// Both after the last comparison and where those branches lead.
void emit_guard_end(Assembler& out, Address address, DeadFlags dead);

}  // namespace tally::pmu::translate
