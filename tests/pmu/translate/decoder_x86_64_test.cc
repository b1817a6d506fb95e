// The tables against Zydis, which knows every encoding.
#include <Zydis/Zydis.h>
#include <doctest/doctest.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <random>

#include "pmu/translate/x86_64/decoder.h"
#include "pmu/translate/x86_64/liveness.h"

namespace tally::pmu::translate {
namespace {

using Code = std::array<uint8_t, longest_instruction>;

struct Reference {
  ZydisDecodedInstruction instruction{};
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands{};

  bool decode(const Code& code) {
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    // The Xeon Phi coprocessor's encodings are invalid everywhere else.
    return ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.data(), code.size(), &instruction, operands.data())) &&
           !std::string_view(ZydisISAExtGetString(instruction.meta.isa_ext)).starts_with("KNC");
  }

  bool any_operand(auto&& holds) const {
    return std::any_of(operands.begin(), operands.begin() + instruction.operand_count, holds);
  }

  bool is_rip_relative() const {
    return any_operand([](const ZydisDecodedOperand& operand) {
      return operand.type == ZYDIS_OPERAND_TYPE_MEMORY &&
             (operand.mem.base == ZYDIS_REGISTER_RIP || operand.mem.base == ZYDIS_REGISTER_EIP);
    });
  }

  bool reads(Reg reg) const {
    const auto is_part = [&](ZydisRegister part) {
      return ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part) ==
             ZYDIS_REGISTER_RAX + static_cast<int>(reg);
    };
    return any_operand([&](const ZydisDecodedOperand& operand) {
      if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY) return is_part(operand.mem.base) || is_part(operand.mem.index);
      return operand.type == ZYDIS_OPERAND_TYPE_REGISTER && is_part(operand.reg.value) &&
             operand.actions != ZYDIS_OPERAND_ACTION_WRITE;
    });
  }

  bool flags_agree(FlagUse use) const {
    constexpr uint32_t status = 0x8d5;
    const ZydisAccessedFlags& flags = *instruction.cpu_flags;
    const uint32_t written = flags.modified | flags.set_0 | flags.set_1 | flags.undefined;
    const uint32_t concerned = use == FlagUse::writes_all_but_carry ? status & ~ZYDIS_CPUFLAG_CF : status;
    if (use == FlagUse::reads) return true;
    return (flags.tested & concerned) == 0 && (use == FlagUse::none || (written & concerned) == concerned);
  }
};

bool agrees(const Decoded& ours, const Reference& theirs, const Code& code) {
  if (ours.length != theirs.instruction.length) return false;
  if (ours.op != Op::plain) return true;
  const std::optional<Reg> replaced = register_replaced_by(ours, code);
  return theirs.instruction.meta.branch_type == ZYDIS_BRANCH_TYPE_NONE &&
         ours.rip_relative == theirs.is_rip_relative() && theirs.flags_agree(ours.flags) &&
         !(replaced && theirs.reads(*replaced));
}

TEST_CASE("the decoder's tables agree with Zydis on random bytes") {
  const std::vector<std::vector<uint8_t>> starts = {
      {},     {0x0f}, {0x0f, 0x38}, {0x0f, 0x3a}, {0x48},       {0x66},       {0x66, 0x0f}, {0x66, 0x0f, 0x38},
      {0xc5}, {0xc4}, {0x62, 0xf1}, {0x62, 0xf2}, {0x62, 0xf3}, {0xf3, 0x0f}, {0xf2, 0x0f}, {0x66, 0x0f, 0x3a},
      {0x67}, {0x41}};
  std::mt19937 random(1);
  size_t compared = 0;
  for (size_t trial = 0; trial < 400'000; ++trial) {
    Code code;
    for (uint8_t& byte : code) byte = static_cast<uint8_t>(random());
    std::ranges::copy(starts[trial % starts.size()], code.begin());
    const Decoded ours = decode_by_table(code);
    Reference theirs;
    // Vendors differ on 16-bit branches, which are refused.
    if (ours.op == Op::undecodable || ours.op == Op::far_transfer || !theirs.decode(code)) continue;
    ++compared;
    if (!agrees(ours, theirs, code)) FAIL_CHECK(fmt::format("{:02x}", fmt::join(code, " ")));
  }
  CHECK(compared > 100'000);
}

TEST_CASE("an instruction that the code ends inside is not decoded") {
  const std::array<uint8_t, 5> move = {0xb8, 1, 2, 3, 4};
  CHECK(decode_by_table(move).length == 5);
  CHECK(decode_by_table(Bytes(move).first(4)).op == Op::undecodable);
}

}  // namespace
}  // namespace tally::pmu::translate
