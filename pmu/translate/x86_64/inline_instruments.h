// An in-line instrument adds code of its own to the program's instructions. To use one, put it in
// CodegenOptions::instruments.
#pragma once

#include <string_view>

#include "pmu/translate/x86_64/assembler.h"
#include "pmu/translate/x86_64/decoder.h"

namespace tally::pmu::translate {

// Its code must not fault, must work when it is copied elsewhere, and must leave the registers and flags as they were.
// It may use the spill slots. `place` is the instruction's offset in its unit.
class InlineInstrument {
 public:
  virtual ~InlineInstrument() = default;

  // It tells cached translations apart.
  virtual std::string_view name() const = 0;
  // What it can add for one instruction, in all.
  virtual uint32_t most_bytes() const { return 192; }
  // Whether the next two are to be called. It is asked of plain instructions, and of all branches but direct jumps.
  virtual bool applies_to(const Instruction& instruction) const = 0;
  // If the instruction faults and is tried again, this code runs again too.
  virtual void emit_before(Assembler& /*out*/, const Instruction& /*instruction*/, uint32_t /*place*/) const {}
  // For a conditional jump, this code runs if the jump is not taken. It is not called for other branches.
  virtual void emit_after(Assembler& /*out*/, const Instruction& /*instruction*/, uint32_t /*place*/) const {}
  // Where an indirect branch has arrived.
  virtual void emit_at_target(Assembler& /*out*/, uint32_t /*place*/) const {}
};

// Keeps, at TALLY_PATH_HASH, a hash of the way that each conditional and indirect branch has gone. It sees returns only
// if calls are not paired.
const InlineInstrument& path_hash_instrument();

}  // namespace tally::pmu::translate
