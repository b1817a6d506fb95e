#include "pmu/translate/x86_64/operands.h"

#include <array>

namespace tally::pmu::translate {
namespace {

// The bits of a REX prefix. VEX and EVEX hold the last three inverted, at the top of their second byte.
constexpr unsigned extends_base = 1, extends_index = 2, wide_operands = 8;
constexpr unsigned vex_extension_shift = 5;

enum class Encoding { legacy, with_rex, short_vex, long_vex };

Encoding encoding_of(const Instruction& instruction) {
  const uint8_t* const opcode = &instruction.code[instruction.opcode_at];
  const bool is_xop = *opcode == 0x8f && (opcode[1] & 0x38) != 0;
  if (*opcode == 0xc4 || *opcode == 0x62 || is_xop) return Encoding::long_vex;
  if (*opcode == 0xc5) return Encoding::short_vex;
  return instruction.opcode_at != 0 && (opcode[-1] & 0xf0) == 0x40 ? Encoding::with_rex : Encoding::legacy;
}

unsigned extension_bits(const Instruction& instruction) {
  switch (encoding_of(instruction)) {
    case Encoding::with_rex: return instruction.code[instruction.opcode_at - 1] & 0x0f;
    case Encoding::long_vex: return ~instruction.code[instruction.opcode_at + 1] >> vex_extension_shift & 7;
    default: return 0;
  }
}

Reg extended(unsigned low_bits, bool high) { return Reg{static_cast<uint8_t>((low_bits & 7) | (high ? 8 : 0))}; }

// The bytes from ModRM to the end of the displacement.
struct Addressing {
  explicit Addressing(const Instruction& instruction)
      : modrm(instruction.code[instruction.modrm_at]),
        has_sib((modrm & 7) == 4),
        sib(has_sib ? instruction.code[instruction.modrm_at + 1] : 0),
        has_base(modrm >> 6 != 0 || ((has_sib ? sib : modrm) & 7) != 5),
        displacement_at(instruction.modrm_at + (has_sib ? 2 : 1)),
        displacement_size(modrm >> 6 == 1 ? 1 : (modrm >> 6 == 2 || !has_base ? 4 : 0)) {}

  uint8_t modrm;
  bool has_sib;
  uint8_t sib;
  bool has_base;
  size_t displacement_at;
  size_t displacement_size;
};

}  // namespace

std::optional<Reg> register_operand(const Instruction& instruction) {
  const uint8_t modrm = instruction.code[instruction.modrm_at];
  if (modrm < 0xc0) return std::nullopt;
  return extended(modrm, (extension_bits(instruction) & extends_base) != 0);
}

MemoryOperand memory_operand(const Instruction& instruction) {
  const Addressing form(instruction);
  const unsigned extensions = extension_bits(instruction);
  MemoryOperand operand{.scale = static_cast<uint8_t>(form.sib >> 6), .is_32_bit = instruction.has_prefix(0x67)};
  if (form.has_base) operand.base = extended(form.has_sib ? form.sib : form.modrm, (extensions & extends_base) != 0);
  const Reg index = extended(form.sib >> 3, (extensions & extends_index) != 0);
  if (form.has_sib && index != Reg::rsp) operand.index = index;
  const uint8_t* const displacement = instruction.code.data() + form.displacement_at;
  if (form.displacement_size == 1) operand.displacement = int32_t{load<int8_t>(displacement)};
  if (form.displacement_size == 4) operand.displacement = load<int32_t>(displacement);
  if (instruction.has_prefix(MemoryOperand::fs)) operand.segment = MemoryOperand::fs;
  if (instruction.segment == SegmentUse::operand) operand.segment = MemoryOperand::gs;
  return operand;
}

bool has_wide_operands(const Instruction& instruction) { return (extension_bits(instruction) & wide_operands) != 0; }

// No instruction with a ModRM byte uses the first three implicitly. cmpxchg16b uses rbx, but names too few registers
// to get that far. A bad address in rbp faults as one on the stack does, with SIGBUS, so rbp comes late.
Reg unused_register(const Instruction& instruction) {
  const Addressing form(instruction);
  const Encoding encoding = encoding_of(instruction);
  unsigned used = 1U << (form.modrm >> 3 & 7);
  if (form.has_sib) used |= 1U << (form.sib >> 3 & 7);
  if (encoding == Encoding::short_vex || encoding == Encoding::long_vex) {
    used |= 1U << (~instruction.code[instruction.opcode_at + (encoding == Encoding::short_vex ? 1 : 2)] >> 3 & 7);
  }
  constexpr std::array candidates = {Reg::rsi, Reg::rdi, Reg::rbp, Reg::rbx};
  return *std::ranges::find_if(candidates, [&](Reg reg) { return (used >> static_cast<unsigned>(reg) & 1) == 0; });
}

void emit_with_base(Assembler& out, const Instruction& instruction, Reg base, bool whole_address) {
  const Addressing form(instruction);
  const Encoding encoding = encoding_of(instruction);
  whole_address = whole_address || instruction.rip_relative;
  const unsigned cleared = whole_address ? extends_base | extends_index : extends_base;

  std::array<uint8_t, 2 * longest_instruction> copy{};
  uint8_t* end = copy.data();
  const bool drops_segments = instruction.segment == SegmentUse::operand;
  for (const uint8_t prefix : instruction.code.first(instruction.opcode_at)) {
    const bool is_segment = prefix == MemoryOperand::fs || prefix == MemoryOperand::gs;
    // A REX prefix counts only as the last, which an earlier one must not become.
    if (prefix != 0x67 && (prefix & 0xf0) != 0x40 && !(is_segment && drops_segments)) *end++ = prefix;
  }
  if (encoding == Encoding::with_rex) *end++ = static_cast<uint8_t>(0x40 | (extension_bits(instruction) & ~cleared));
  uint8_t* const opcode = end;
  end = std::copy(&instruction.code[instruction.opcode_at], &instruction.code[instruction.modrm_at], end);
  if (encoding == Encoding::long_vex) opcode[1] = static_cast<uint8_t>(opcode[1] | cleared << vex_extension_shift);

  const auto number = static_cast<unsigned>(base);
  const unsigned reg_field = form.modrm & 0x38;
  // Mode 1 has an 8-bit displacement, and mode 2 a 32-bit one. Mode 0, with none, cannot name rbp.
  if (whole_address) {
    *end++ = static_cast<uint8_t>(0x40 | reg_field | number);
    *end++ = 0;
  } else {
    *end++ =
        static_cast<uint8_t>((form.displacement_size == 4 ? 0x80 : 0x40) | reg_field | (form.has_sib ? 4 : number));
    if (form.has_sib) *end++ = static_cast<uint8_t>((form.sib & 0xf8) | number);
    if (form.displacement_size == 0) *end++ = 0;
    end = std::ranges::copy(instruction.code.subspan(form.displacement_at, form.displacement_size), end).out;
  }
  end = std::ranges::copy(instruction.code.subspan(form.displacement_at + form.displacement_size), end).out;
  out.copy({copy.data(), end});
}

}  // namespace tally::pmu::translate
