#include <Zydis/Zydis.h>

#include "report/annotate/decoders.h"

namespace tally::annotate {
namespace {

ZydisFormatter make_formatter(ZydisFormatterStyle style) {
  ZydisFormatter formatter;
  ZydisFormatterInit(&formatter, style);
  ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
  ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_FORCE_RELATIVE_RIPREL, ZYAN_TRUE);
  for (const auto padding : {ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE, ZYDIS_FORMATTER_PROP_DISP_PADDING,
                             ZYDIS_FORMATTER_PROP_IMM_PADDING}) {
    ZydisFormatterSetProperty(&formatter, padding, ZYDIS_PADDING_DISABLED);
  }
  return formatter;
}

void add_zydis_text(const ZydisDecodedInstruction& decoded, const ZydisDecodedOperand* operands, bool intel_syntax,
                    Instruction& instruction) {
  static const ZydisFormatter att = make_formatter(ZYDIS_FORMATTER_STYLE_ATT);
  static const ZydisFormatter intel = make_formatter(ZYDIS_FORMATTER_STYLE_INTEL);
  char buffer[256] = "";
  ZydisFormatterFormatInstruction(intel_syntax ? &intel : &att, &decoded, operands, decoded.operand_count_visible,
                                  buffer, sizeof buffer, instruction.address, nullptr);
  const std::string_view text = buffer;
  // Prefixes stay with the mnemonic.
  const size_t name = text.find(instruction.operation);
  const size_t space = text.find(' ', name == std::string_view::npos ? 0 : name);
  instruction.mnemonic = text.substr(0, space);
  if (space != std::string_view::npos) instruction.operands = text.substr(space + 1);
}

std::string_view zydis_register(ZydisRegister id) {
  return id == ZYDIS_REGISTER_NONE ? "" : ZydisRegisterGetString(id);
}

void add_zydis_memory(const ZydisDecodedOperand& operand, Instruction& instruction) {
  const auto& place = operand.mem;
  const bool is_thread_local = place.segment == ZYDIS_REGISTER_FS || place.segment == ZYDIS_REGISTER_GS;
  if (place.base == ZYDIS_REGISTER_RIP) instruction.reference = instruction.end() + place.disp.value;
  if (place.base == ZYDIS_REGISTER_NONE && !is_thread_local && place.type != ZYDIS_MEMOP_TYPE_AGEN) {
    instruction.reference = place.disp.value;
  }
  add_register(instruction.reads, Architecture::x86_64, zydis_register(place.base));
  add_register(instruction.reads, Architecture::x86_64, zydis_register(place.index));
  if (place.type == ZYDIS_MEMOP_TYPE_AGEN || operand.visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN) return;
  instruction.memory = {canonical_register(Architecture::x86_64, zydis_register(place.base)),
                        canonical_register(Architecture::x86_64, zydis_register(place.index)),
                        place.scale,
                        static_cast<int64_t>(instruction.reference.value_or(place.disp.value)),
                        operand.size / 8U,
                        (operand.actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0,
                        (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0};
}

void add_zydis_operand(const ZydisDecodedOperand& operand, Instruction& instruction) {
  if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY) add_zydis_memory(operand, instruction);
  if (operand.type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operand.imm.is_relative != 0) {
    instruction.target = instruction.end() + operand.imm.value.u;
  }
  // As a mask, k0 means that there is none.
  if (operand.type != ZYDIS_OPERAND_TYPE_REGISTER ||
      (operand.reg.value == ZYDIS_REGISTER_K0 && operand.encoding == ZYDIS_OPERAND_ENCODING_MASK)) {
    return;
  }
  const std::string_view name = zydis_register(operand.reg.value);
  // A conditional move may leave the old value.
  if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0 || instruction.operation.starts_with("cmov")) {
    add_register(instruction.reads, Architecture::x86_64, name);
  }
  if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0) {
    add_register(instruction.writes, Architecture::x86_64, name);
  }
}

}  // namespace

std::optional<ZydisResult> decode_with_zydis(Bytes code, Vaddr address, bool intel_syntax) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  ZydisDecodedInstruction decoded;
  ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
  if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.data(), code.size(), &decoded, operands)))
    return std::nullopt;
  Instruction instruction{.address = address,
                          .bytes = {code.begin(), code.begin() + decoded.length},
                          .operation = ZydisMnemonicGetString(decoded.mnemonic),
                          .atomic = (decoded.attributes & ZYDIS_ATTRIB_HAS_LOCK) != 0};
  add_zydis_text(decoded, operands, intel_syntax, instruction);
  for (const auto& operand : std::span(operands, decoded.operand_count)) add_zydis_operand(operand, instruction);
  return ZydisResult{std::move(instruction), decoded.encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX};
}

}  // namespace tally::annotate
