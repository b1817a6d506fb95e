// Code with a model of caches or branches keeps r9, r10 and r11 for itself, since compilers use those least. That
// spares each check a spill and a restore. The program's values are in their *homes*, in the thread area. An
// instruction that names one is *lent* it, and a changed value goes home at once. So the homes are right between any
// two instructions, and whenever one faults.
#pragma once

#include "pmu/translate/x86_64/memory_access.h"
#include "pmu/translate/x86_64/model_layout.h"

namespace tally::pmu::translate {

// The first two mean nothing between blocks.
inline constexpr Reg entry_register = Reg::r9, address_scratch = Reg::r10;
// Its low 7 bits are the outcomes of the last conditional jumps. Above them it only grows, and so orders the uses of
// lines. While the register is lent, the stamp is *parked* in the thread area.
inline constexpr Reg stamp_register = Reg::r11;
inline constexpr int32_t stamp_step = 128;
inline constexpr uint16_t model_registers =
    RegisterUse::bit(entry_register) | RegisterUse::bit(address_scratch) | RegisterUse::bit(stamp_register);

constexpr uint32_t home_offset(Reg reg) {
  return TALLY_MODEL_HOMES + (static_cast<uint32_t>(reg) - static_cast<uint32_t>(Reg::r9)) * uint32_t{sizeof(uint64_t)};
}
inline MemoryOperand home_of(Reg reg) { return slot(home_offset(reg)); }
constexpr bool is_model_register(Reg reg) { return (model_registers & RegisterUse::bit(reg)) != 0; }

// None of its code changes the flags.
class ModelRegisters {
 public:
  explicit ModelRegisters(Assembler& out) : out_(out) {}

  // These go around code that uses registers in that way.
  void lend(RegisterUse use);
  void take_back(RegisterUse use);
  // The operand in terms of the two scratch registers, into which it loads what it needs from the homes.
  MemoryOperand fetch(MemoryOperand operand);
  // Says that the scratch registers may no longer have the program's values.
  void forget() { still_lent_ = 0; }

 private:
  Assembler& out_;
  uint16_t still_lent_ = 0;
};

}  // namespace tally::pmu::translate
