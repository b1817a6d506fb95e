#include <algorithm>

#include "report/annotate/decoders.h"

namespace tally::annotate {
namespace {

Flow x86_flow(std::string_view operation) {
  if (operation == "call") return Flow::call;
  if (operation == "jmp") return Flow::jump;
  if (operation == "ret") return Flow::ret;
  return operation.starts_with('j') || operation.starts_with("loop") ? Flow::branch : Flow::other;
}

// For builds without Zydis.
[[maybe_unused]] void add_capstone_operands(const Capstone& capstone, Instruction& instruction) {
  const cs_x86& detail = capstone.last().detail->x86;
  capstone.add_registers(instruction);
  instruction.atomic = detail.prefix[0] == X86_PREFIX_LOCK;
  for (const cs_x86_op& operand : std::span(detail.operands, detail.op_count)) {
    if (operand.type == X86_OP_IMM && x86_flow(instruction.operation) != Flow::other) instruction.target = operand.imm;
    if (operand.type != X86_OP_MEM) continue;
    const x86_op_mem& place = operand.mem;
    if (place.base == X86_REG_RIP) instruction.reference = instruction.end() + place.disp;
    if (place.base == X86_REG_INVALID && place.segment == X86_REG_INVALID) instruction.reference = place.disp;
    if (instruction.operation == "lea") continue;
    instruction.memory = {canonical_register(Architecture::x86_64, capstone.register_name(place.base)),
                          canonical_register(Architecture::x86_64, capstone.register_name(place.index)),
                          place.scale,
                          static_cast<int64_t>(instruction.reference.value_or(place.disp)),
                          0,
                          (operand.access & CS_AC_READ) != 0,
                          (operand.access & CS_AC_WRITE) != 0};
  }
}

// The two decoders spell conditions differently: je and jz.
[[maybe_unused]] bool is_same_operation(std::string_view a, std::string_view b) {
  constexpr std::string_view families[] = {"j", "set", "cmov", "fcmov", "mov", "cmp", "vcmp"};
  return a == b ||
         std::ranges::any_of(families, [&](auto family) { return a.starts_with(family) && b.starts_with(family); });
}

std::optional<Instruction> decode_x86_operands(Capstone& capstone, Bytes code, Vaddr address,
                                               [[maybe_unused]] bool intel_syntax) {
  std::optional<Instruction> shown = capstone.decode(code, address);
#if defined(__x86_64__)
  auto decoded = decode_with_zydis(code, address, intel_syntax);
  if (!decoded) return std::nullopt;
  // Capstone 4 lacks newer instructions, takes some for others, and misreads the displacements of AVX-512.
  Instruction& instruction = decoded->instruction;
  const bool agree =
      shown && shown->bytes == instruction.bytes && is_same_operation(shown->operation, instruction.operation);
  if (agree && !decoded->is_evex) {
    instruction.mnemonic = shown->mnemonic;
    instruction.operands = shown->operands;
  }
  return std::move(instruction);
#else
  if (shown) add_capstone_operands(capstone, *shown);
  return shown;
#endif
}

// `xor %eax, %eax` and its like give zero whatever the register held.
bool is_zero_idiom(const Instruction& instruction) {
  const bool cancels = instruction.operation.find("xor") != std::string::npos || instruction.operation == "sub";
  const bool has_constant = instruction.operands.find('$') != std::string::npos ||
                            instruction.operands.find_first_of("0123456789-", instruction.operands.rfind(' ')) ==
                                instruction.operands.rfind(' ') + 1;
  return cancels && !instruction.memory && !has_constant && instruction.reads.size() == 1;
}

}  // namespace

Instruction decode_x86(Capstone& capstone, Bytes code, Vaddr address, bool intel_syntax) {
  std::optional<Instruction> instruction = decode_x86_operands(capstone, code, address, intel_syntax);
  if (!instruction) return {address, {code[0]}, ".byte", fmt::format("{:#04x}", code[0])};
  instruction->flow = x86_flow(instruction->operation);
  if (instruction->flow == Flow::ret) instruction->target.reset();
  if (instruction->operation == "xchg" && instruction->memory) instruction->atomic = true;
  if (is_zero_idiom(*instruction)) instruction->reads.clear();
  if (instruction->operation == "nop") {
    instruction->reads.clear();
    instruction->memory.reset();
  }
  return std::move(*instruction);
}

}  // namespace tally::annotate
