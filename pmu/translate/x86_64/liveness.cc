#include "pmu/translate/x86_64/liveness.h"

namespace tally::pmu::translate {
namespace {

constexpr unsigned no_register = 4;  // rsp, which is never free

unsigned replaced_through_modrm(uint8_t opcode, const uint8_t* modrm, unsigned rex_bits) {
  const unsigned mod = *modrm >> 6;
  const unsigned reg = (*modrm >> 3 & 7) | (rex_bits & 4) << 1;
  const unsigned other = (*modrm & 7) | (rex_bits & 1) << 3;
  if (mod == 3) {
    if (opcode == 0x89 && reg != other) return other;
    return (opcode == 0x8b || opcode == 0x63) && reg != other ? reg : no_register;
  }
  if (opcode != 0x8b && opcode != 0x8d) return no_register;
  const bool from_rip = (*modrm & 0xc7) == 0x05;
  const bool has_sib = (*modrm & 7) == 4;
  const bool from_stack = has_sib && modrm[1] == 0x24 && (rex_bits & 3) == 0;
  return from_rip || from_stack || (opcode == 0x8d && !has_sib && reg != other) ? reg : no_register;
}

}  // namespace

std::optional<Reg> register_replaced_by(const Decoded& instruction, Bytes code) {
  const bool has_rex = instruction.opcode_at == 1 && (code[0] & 0xf0) == 0x40;
  if (instruction.op != Op::plain || (instruction.opcode_at != 0 && !has_rex)) return std::nullopt;
  const unsigned rex_bits = has_rex ? code[0] : 0;
  const uint8_t opcode = code[instruction.opcode_at];
  unsigned reg = no_register;
  if ((opcode & 0xf8) == 0xb8 || (opcode & 0xf8) == 0x58) {  // mov $N, pop
    reg = (opcode & 7) | (rex_bits & 1) << 3;
  } else if (instruction.modrm_at != 0) {
    reg = replaced_through_modrm(opcode, &code[instruction.modrm_at], rex_bits);
  }
  if ((reg & 7) == no_register) return std::nullopt;
  return Reg{static_cast<uint8_t>(reg)};
}

}  // namespace tally::pmu::translate
