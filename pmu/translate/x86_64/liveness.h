// What our own code may overwrite at a point of the program, because the program is about to.
#pragma once

#include <optional>

#include "pmu/translate/x86_64/assembler.h"
#include "pmu/translate/x86_64/decoder.h"

namespace tally::pmu::translate {

enum class DeadFlags : uint8_t { none, all_but_carry, all };

struct Scratch {
  DeadFlags flags = DeadFlags::none;
  std::optional<Reg> reg;
};

// Nothing if it depends on the instructions that follow.
inline std::optional<DeadFlags> dead_before(const Decoded& instruction) {
  if (instruction.op != Op::plain || instruction.flags == FlagUse::reads) return DeadFlags::none;
  if (instruction.flags == FlagUse::none) return std::nullopt;
  return instruction.flags == FlagUse::writes_all ? DeadFlags::all : DeadFlags::all_but_carry;
}

// A register that the instruction replaces whole without reading it. Loads through a pointer do not qualify: they can
// fault, and the handler could see the register.
std::optional<Reg> register_replaced_by(const Decoded& instruction, Bytes code);

}  // namespace tally::pmu::translate
