// The operands of a decoded instruction. Few instructions are asked for them, so the decoder does not work them out.
#pragma once

#include "pmu/translate/x86_64/assembler.h"
#include "pmu/translate/x86_64/decoder.h"

namespace tally::pmu::translate {

// The register that the ModRM byte's r/m field names, if it names one and not memory.
std::optional<Reg> register_operand(const Instruction& instruction);
// Otherwise, unless it is rip-relative. A vector index is given as the general register of the same number, and an
// AVX-512 instruction scales an 8-bit displacement further.
MemoryOperand memory_operand(const Instruction& instruction);
bool has_wide_operands(const Instruction& instruction);

// A register among rsi, rdi, rbp and rbx that the instruction does not use, but perhaps as the base of its address.
Reg unused_register(const Instruction& instruction);

// Copies the instruction, with its memory operand's base replaced by `base` and with no gs or address-size prefix.
// With `whole_address`, and for a rip-relative operand, the index and displacement go too.
void emit_with_base(Assembler& out, const Instruction& instruction, Reg base, bool whole_address);

}  // namespace tally::pmu::translate
