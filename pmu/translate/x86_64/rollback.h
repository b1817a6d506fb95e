// Undoes a half-run template, so that a thread has the registers that it had before the instruction.
// `area` is the thread area, and `offset` counts from the start of the template. The pc is left to the caller.
#pragma once

#include "core/process/registers.h"
#include "pmu/translate/x86_64/rewrites.h"

namespace tally::pmu::translate {

// For a rewritten plain instruction, up to and including the place where it can fault.
void roll_back_rewrite(const Spills& spills, uint32_t offset, const uint8_t* area, process::Registers& registers);

// For an instruction that ends a block, whose template has `size` bytes. It holds until the template transfers control,
// makes its system call or, for a return, pops its address. Nothing can fault after that.
void roll_back_last(Op op, uint32_t offset, uint32_t size, const uint8_t* area, process::Registers& registers);

// The rest of a template, for a thread that is taken out at completed_at().
void finish_instruction(Op op, Address next, process::Registers& registers);

}  // namespace tally::pmu::translate
