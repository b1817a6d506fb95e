// Plain instructions: how they are copied into an arena, and how the few that cannot be copied are rewritten.
#pragma once

#include "pmu/translate/x86_64/assembler.h"
#include "pmu/translate/x86_64/decoder.h"

namespace tally::pmu::translate {

// What must be undone if a thread is taken out of the code for one instruction before that has had its effect.
// Offsets count from the start of that code. Each register is intact before its offset, and in its spill slot from
// then.
struct Spills {
  static constexpr uint8_t never = UINT8_MAX;

  uint8_t rcx_from = never;
  uint8_t address_from = never;
  Reg address = Reg::rax;  // the register in which the rewritten instruction has its address
};

// Whether the instruction at `address` uses gs, or has a rip-relative operand that the arena does not reach.
inline bool needs_rewrite(const Assembler& out, const Decoded& instruction, Address address) {
  return instruction.segment != SegmentUse::none ||
         (instruction.rip_relative && !out.reaches(address + instruction.length + instruction.displacement));
}

Spills emit_rewritten(Assembler& out, const Instruction& instruction);

// Copies instructions that need no rewrite. `origin` is where they were, for the sake of rip-relative operands.
inline void emit_copies(Assembler& out, Bytes code, std::span<const Decoded> instructions, Address origin) {
  uint32_t offset = out.offset();
  const auto shift = static_cast<uint32_t>(origin - (out.range().begin + offset));
  out.copy(code);
  for (const Decoded& instruction : instructions) {
    if (instruction.rip_relative) {
      const uint32_t displacement = instruction.displacement + shift;
      const uint32_t field = offset + instruction.modrm_at + 1;
      std::memcpy(out.place(field), &displacement, sizeof displacement);
      out.add_relocation(Relocation::distance, field);
    }
    offset += instruction.length;
  }
}

}  // namespace tally::pmu::translate
