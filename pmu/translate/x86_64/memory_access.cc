#include "pmu/translate/x86_64/memory_access.h"

namespace tally::pmu::translate {

// lea D(B,I,S), R        or, with a segment:      (load the segment's base into R)
//                                                 lea (R,B), R
//                                                 lea D(R,I,S), R
void emit_address(Assembler& out, Reg to, const MemoryAccess& access) {
  MemoryOperand operand = access.operand;
  if (operand.segment == MemoryOperand::flat) {
    if (!access.absolute) return out.load_address(to, operand);
    return access.is_rip_relative ? out.move_address(to, *access.absolute)
                                  : out.move_constant(to, access.absolute->value);
  }
  operand.segment == MemoryOperand::fs ? out.read_fs_base(to) : out.load(to, slot(TALLY_PROGRAM_GS_BASE));
  if (operand.base) out.load_address(to, {.base = operand.base, .index = to});
  out.load_address(to,
                   {.base = to, .index = operand.index, .scale = operand.scale, .displacement = operand.displacement});
}

}  // namespace tally::pmu::translate
