#include <Zydis/Zydis.h>

#include <bit>

#include "pmu/tracing/memory_use.h"
#include "pmu/translate/x86_64/memory_access.h"

namespace tally::pmu::translate {
namespace {

std::optional<Reg> address_register(ZydisRegister reg) {
  const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
  if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15) return std::nullopt;
  return Reg{static_cast<uint8_t>(whole - ZYDIS_REGISTER_RAX)};
}

// The register's value is added to the address, in bits.
bool tests_bit_by_register(const ZydisDecodedInstruction& decoded) {
  return decoded.meta.category == ZYDIS_CATEGORY_BITBYTE && decoded.opcode_map == ZYDIS_OPCODE_MAP_0F &&
         (decoded.opcode & 0xe7) == 0xa3;
}

MemoryAccess access_by(const Instruction& instruction, const ZydisDecodedInstruction& decoded,
                       const ZydisDecodedOperand& operand) {
  constexpr auto any_rep = ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE;
  const auto& memory = operand.mem;
  const bool is_stack = operand.visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN && memory.segment == ZYDIS_REGISTER_SS;
  MemoryAccess access{.operand = {.base = address_register(memory.base),
                                  .index = address_register(memory.index),
                                  .scale = static_cast<uint8_t>(std::countr_zero(std::max<unsigned>(memory.scale, 1))),
                                  .displacement = static_cast<int32_t>(memory.disp.value),
                                  .is_32_bit = decoded.address_width == 32 && !is_stack},
                      .size = std::max(operand.size / 8U, 1U),
                      .reads = (operand.actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0,
                      .writes = (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0,
                      .repeats = (decoded.attributes & any_rep) != 0};
  if (memory.segment == ZYDIS_REGISTER_FS) access.operand.segment = MemoryOperand::fs;
  if (memory.segment == ZYDIS_REGISTER_GS) access.operand.segment = MemoryOperand::gs;
  // A push writes below the stack pointer, and a pop has moved it before it works out its operand's address.
  if (access.operand.base == Reg::rsp && access.writes) {
    if (is_stack) access.operand.displacement = -static_cast<int32_t>(access.size);
    if (decoded.mnemonic == ZYDIS_MNEMONIC_POP) access.operand.displacement += static_cast<int32_t>(access.size);
  }

  access.is_rip_relative = memory.base == ZYDIS_REGISTER_RIP || memory.base == ZYDIS_REGISTER_EIP;
  if (access.is_rip_relative) access.absolute = instruction.target();
  if (memory.disp.value != static_cast<int32_t>(memory.disp.value)) {
    access.absolute = Address{static_cast<uint64_t>(memory.disp.value)};
  }
  // No compiler emits these, and one register is not enough to add them up.
  const bool is_awkward = access.operand.segment == MemoryOperand::flat
                              ? access.is_rip_relative && access.operand.is_32_bit
                              : access.absolute || access.operand.is_32_bit;
  access.is_scattered = is_awkward || memory.type == ZYDIS_MEMOP_TYPE_VSIB || decoded.mnemonic == ZYDIS_MNEMONIC_XLAT ||
                        tests_bit_by_register(decoded);
  return access;
}

// Others that claim to write all of a register may not, such as bsf with no bit to find.
bool replaces_destination(ZydisMnemonic mnemonic) {
  constexpr std::array moves = {ZYDIS_MNEMONIC_MOV,    ZYDIS_MNEMONIC_MOVZX, ZYDIS_MNEMONIC_MOVSX,
                                ZYDIS_MNEMONIC_MOVSXD, ZYDIS_MNEMONIC_LEA,   ZYDIS_MNEMONIC_POP};
  return std::ranges::count(moves, mnemonic) != 0;
}

void add_registers(RegisterUse& use, ZydisMnemonic mnemonic, const ZydisDecodedOperand& operand) {
  const auto bit_of = [](ZydisRegister reg) -> uint16_t {
    const std::optional<Reg> general = address_register(reg);
    return general ? RegisterUse::bit(*general) : 0;
  };
  if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY)
    use.needed |= static_cast<uint16_t>(bit_of(operand.mem.base) | bit_of(operand.mem.index));
  if (operand.type != ZYDIS_OPERAND_TYPE_REGISTER) return;
  const uint16_t bit = bit_of(operand.reg.value);
  if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0) use.changed |= bit;
  const bool is_replaced =
      operand.actions == ZYDIS_OPERAND_ACTION_WRITE && operand.size >= 32 && replaces_destination(mnemonic);
  if (!is_replaced) use.needed |= bit;
}

}  // namespace

MemoryAccesses accesses_by_zydis(const Instruction& instruction) {
  MemoryAccesses accesses;
  ZydisDecoder decoder;
  ZydisDecodedInstruction decoded;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  const Bytes code = instruction.code;
  if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, code.data(), code.size(), &decoded, operands.data()))) {
    return {.registers = {RegisterUse::all, RegisterUse::all}};
  }

  for (const ZydisDecodedOperand& operand : std::span(operands).first(decoded.operand_count)) {
    add_registers(accesses.registers, decoded.mnemonic, operand);
    if (operand.type != ZYDIS_OPERAND_TYPE_MEMORY || accesses.count == accesses.slots.size()) continue;
    if (!memory_use(code).any()) continue;
    accesses.slots[accesses.count++] = access_by(instruction, decoded, operand);
  }
  if (accesses.count == 2 && accesses.slots[0].writes) std::swap(accesses.slots[0], accesses.slots[1]);
  return accesses;
}

}  // namespace tally::pmu::translate
