// Which instructions load and store, against Zydis; and where, against the manuals.
#include <Zydis/Zydis.h>
#include <doctest/doctest.h>
#include <fmt/ranges.h>

#include <map>
#include <random>

#include "pmu/tracing/memory_use.h"
#include "pmu/translate/x86_64/memory_access.h"

namespace tally::pmu::translate {
namespace {

// Nothing where the answer does not matter: the instruction always faults in a program, or no current CPU has it.
std::optional<std::pair<MemoryUse, ZydisMnemonic>> use_by_zydis(Bytes code) {
  ZydisDecoder decoder;
  ZydisDecodedInstruction decoded;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MPX, ZYAN_FALSE);
  if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, code.data(), code.size(), &decoded, operands.data()))) return {};
  const std::string_view extension = ZydisISAExtGetString(decoded.meta.isa_ext);
  const std::string_view name = ZydisMnemonicGetString(decoded.mnemonic);
  if ((decoded.attributes & ZYDIS_ATTRIB_IS_PRIVILEGED) != 0 || extension.starts_with("KNC") ||
      extension == "PADLOCK" || extension == "VTX" || extension == "UINTR" || extension == "CET" ||
      name.starts_with("ud") || name.starts_with("int") || name.starts_with("sys")) {
    return {};
  }
  const bool is_hint = name == "nop" || name == "cldemote" || name == "clwb" || name.starts_with("clflush") ||
                       name.starts_with("prefetch") || name.starts_with("vgatherpf") || name.starts_with("vscatterpf");
  MemoryUse use;
  for (const ZydisDecodedOperand& operand : std::span(operands).first(is_hint ? 0 : decoded.operand_count)) {
    if (operand.type != ZYDIS_OPERAND_TYPE_MEMORY || operand.mem.type == ZYDIS_MEMOP_TYPE_AGEN) continue;
    use.loads |= (operand.actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0;
    use.stores |= (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
  }
  // Zydis does not show the frame pointers that a nested `enter` copies.
  if (name == "enter") use.loads = operands[1].imm.value.u % 32 > 1;
  // Nor does it show the command that `enqcmd` stores at the address in its register.
  if (name.starts_with("enqcmd")) use.stores = true;
  return {{use, decoded.mnemonic}};
}

TEST_CASE("loads and stores agree with Zydis on random bytes") {
  const std::vector<std::vector<uint8_t>> starts = {{},
                                                    {0x0f},
                                                    {0x0f, 0x38},
                                                    {0x48},
                                                    {0x66},
                                                    {0x66, 0x0f},
                                                    {0x66, 0x0f, 0x38},
                                                    {0xc5},
                                                    {0xc4, 0xe1},
                                                    {0xc4, 0xe2},
                                                    {0xc4, 0xe3},
                                                    {0x62, 0xf1},
                                                    {0x62, 0xf2},
                                                    {0x62, 0xf3},
                                                    {0x62, 0xf5},
                                                    {0xf3, 0x0f},
                                                    {0x66, 0x0f, 0x3a},
                                                    {0xf2, 0x0f},
                                                    {0xf3},
                                                    {0xf2, 0x0f, 0x38},
                                                    {0x8f}};
  std::mt19937 random(1);
  size_t compared = 0;
  std::map<std::string, std::string> differing;
  for (size_t trial = 0; trial < 400'000; ++trial) {
    std::array<uint8_t, longest_instruction> code{};
    for (uint8_t& byte : code) byte = static_cast<uint8_t>(random());
    std::ranges::copy(starts[trial % starts.size()], code.begin());
    // Most vector stores are valid only with no second source and no mask.
    if (trial % 2 == 0 && (code[0] == 0xc4 || code[0] == 0x62)) code[2] |= 0x7c;
    if (trial % 2 == 0 && code[0] == 0x62) code[3] = (code[3] & 0x61) | 0x08;
    const auto theirs = use_by_zydis(code);
    if (!theirs) continue;
    ++compared;
    if (memory_use(code) == theirs->first) continue;
    differing[ZydisMnemonicGetString(theirs->second)] = fmt::format("{:02x}", fmt::join(code, " "));
  }
  CHECK(fmt::format("{}", differing) == "{}");
  CHECK(compared > 100'000);
}

// Such as "r8 [4+-8]": eight bytes are read at 8 below register 4.
std::string accesses_in(std::vector<uint8_t> code) {
  std::vector<std::string> parts;
  for (const MemoryAccess& access : accesses_by_zydis({decode_by_table(code), code, Address{0x1000}})) {
    const MemoryOperand& operand = access.operand;
    std::string place = operand.base ? fmt::format("{}+", static_cast<int>(*operand.base)) : "";
    if (operand.index) place += fmt::format("{}*{}+", static_cast<int>(*operand.index), 1 << operand.scale);
    place += access.absolute ? fmt::format("{:#x}", access.absolute->value) : std::to_string(operand.displacement);
    parts.push_back(fmt::format("{}{}{} {}[{}]{}", access.reads ? "r" : "", access.writes ? "w" : "", access.size,
                                operand.segment == MemoryOperand::fs ? "fs" : "", access.is_scattered ? "?" : place,
                                access.repeats ? " rep" : ""));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

TEST_CASE("accesses are given by the registers before the instruction") {
  CHECK(accesses_in({0x46, 0x01, 0x44, 0x8b, 0xfc}) == "rw4 [3+9*4+-4]");        // add %r8d, -4(%rbx,%r9,4)
  CHECK(accesses_in({0x8a, 0x05, 0x10, 0, 0, 0}) == "r1 [0x1016]");              // mov 16(%rip), %al
  CHECK(accesses_in({0xff, 0x74, 0x24, 0x08}) == "r8 [4+8], w8 [4+-8]");         // push 8(%rsp)
  CHECK(accesses_in({0x8f, 0x44, 0x24, 0x08}) == "r8 [4+0], w8 [4+16]");         // pop 8(%rsp)
  CHECK(accesses_in({0xff, 0x10}) == "r8 [0+0], w8 [4+-8]");                     // call *(%rax)
  CHECK(accesses_in({0xc3}) == "r8 [4+0]");                                      // ret
  CHECK(accesses_in({0xc9}) == "r8 [5+0]");                                      // leave
  CHECK(accesses_in({0xf3, 0x48, 0xa5}) == "r8 [6+0] rep, w8 [7+0] rep");        // rep movsq
  CHECK(accesses_in({0x64, 0x8b, 0x04, 0x25, 40, 0, 0, 0}) == "r4 fs[40]");      // mov %fs:40, %eax
  CHECK(accesses_in({0x62, 0xf1, 0xfe, 0x48, 0x6f, 0x47, 2}) == "r64 [7+128]");  // vmovdqu64 128(%rdi), %zmm0
  CHECK(accesses_in({0xc4, 0xe2, 0x69, 0x90, 0x04, 0x88}) == "r4 [?]");          // vpgatherdd
  CHECK(accesses_in({0x0f, 0xa3, 0x07}) == "r4 [?]");                            // bt %eax, (%rdi)
  CHECK(accesses_in({0x0f, 0x18, 0x08}).empty());                                // prefetcht0 (%rax)
}

}  // namespace
}  // namespace tally::pmu::translate
