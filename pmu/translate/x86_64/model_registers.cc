#include "pmu/translate/x86_64/model_registers.h"

namespace tally::pmu::translate {
namespace {

constexpr std::array taken_registers = {entry_register, address_scratch, stamp_register};

bool parks_stamp(RegisterUse use) { return ((use.needed | use.changed) & RegisterUse::bit(stamp_register)) != 0; }

}  // namespace

// The supervisor takes r11 for the program's whenever the stamp is parked, so it is loaded even if it is not needed.
void ModelRegisters::lend(RegisterUse use) {
  if (parks_stamp(use)) {
    out_.store(slot(TALLY_MODEL_PARKED_STAMP), stamp_register);
    use.needed |= RegisterUse::bit(stamp_register);
  }
  for (const Reg reg : taken_registers) {
    if ((use.needed & ~still_lent_ & RegisterUse::bit(reg)) != 0) out_.load(reg, home_of(reg));
  }
}

void ModelRegisters::take_back(RegisterUse use) {
  for (const Reg reg : taken_registers) {
    if ((use.changed & RegisterUse::bit(reg)) != 0) out_.store(home_of(reg), reg);
  }
  still_lent_ |= static_cast<uint16_t>((use.needed | use.changed) & ~RegisterUse::bit(stamp_register));
  if (!parks_stamp(use)) return;
  out_.load(stamp_register, slot(TALLY_MODEL_PARKED_STAMP));
  out_.store_zero(slot(TALLY_MODEL_PARKED_STAMP));
}

MemoryOperand ModelRegisters::fetch(MemoryOperand operand) {
  const auto is_ready = [&](std::optional<Reg> reg) {
    return !reg || (RegisterUse::bit(*reg) & model_registers & ~still_lent_) == 0;
  };
  const auto load = [&](std::optional<Reg>& reg, Reg scratch) {
    if (!reg || !is_model_register(*reg)) return;
    out_.load(scratch, home_of(*reg));
    reg = scratch;
  };
  if (!is_ready(operand.base) || !is_ready(operand.index)) {
    load(operand.base, address_scratch);
    load(operand.index, entry_register);
  }
  forget();
  return operand;
}

}  // namespace tally::pmu::translate
