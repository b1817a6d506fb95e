#include <Zydis/Zydis.h>

#include "pmu/translate/x86_64/decoder.h"

namespace tally::pmu::translate {

Decoded decode_by_zydis(Bytes code) {
  ZydisDecoder decoder;
  ZydisDecodedInstruction instruction;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, nullptr, code.data(), code.size(), &instruction))) return {};
  // The tables cover every branch, so whatever is left can be copied.
  if (instruction.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE) return {};

  const auto& raw_form = instruction.raw;
  Decoded result{.length = instruction.length, .op = Op::plain, .opcode_at = raw_form.prefix_count, .may_store = true};
  if ((instruction.attributes & ZYDIS_ATTRIB_HAS_MODRM) != 0) {
    result.modrm_at = raw_form.modrm.offset;
    result.rip_relative = raw_form.modrm.mod == 0 && raw_form.modrm.rm == 5 && raw_form.disp.size == 32;
    if (result.rip_relative) result.displacement = static_cast<int32_t>(raw_form.disp.value);
  }
  if ((instruction.attributes & ZYDIS_ATTRIB_HAS_SEGMENT_GS) != 0) result.op = Op::runs_in_place;
  return result;
}

}  // namespace tally::pmu::translate
