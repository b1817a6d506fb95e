#include <algorithm>
#include <map>

#include "core/cursor.h"
#include "report/annotate/decoders.h"

namespace tally::annotate {
namespace {

constexpr Architecture arm = Architecture::aarch64;

bool begins_with_any(std::string_view name, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return name.starts_with(prefix); });
}

Flow arm_flow(std::string_view mnemonic) {
  if (mnemonic == "bl" || mnemonic == "blr") return Flow::call;
  if (mnemonic == "b" || mnemonic == "br") return Flow::jump;
  if (mnemonic == "ret") return Flow::ret;
  return begins_with_any(mnemonic, {"b.", "cbz", "cbnz", "tbz", "tbnz"}) ? Flow::branch : Flow::other;
}

bool is_comparison(std::string_view mnemonic) {
  return begins_with_any(mnemonic, {"cmp", "cmn", "tst", "ccm", "fcmp", "fccmp"});
}

bool is_register_pair(std::string_view mnemonic) {
  return begins_with_any(mnemonic, {"ldp", "stp", "ldnp", "stnp", "ldxp", "ldaxp"});
}

// How many of the leading register operands receive results.
size_t result_count(const Instruction& instruction) {
  const std::string& mnemonic = instruction.mnemonic;
  if (begins_with_any(mnemonic, {"stx", "stlx"})) return 1;
  if (instruction.flow != Flow::other || is_comparison(mnemonic) || begins_with_any(mnemonic, {"st", "msr"})) return 0;
  if (begins_with_any(mnemonic, {"ld1", "ld2", "ld3", "ld4"})) return SIZE_MAX;
  return is_register_pair(mnemonic) ? 2 : 1;
}

uint32_t arm_access_size(std::string_view mnemonic, std::string_view first_register) {
  if (first_register.empty() || first_register[0] == 'v' || begins_with_any(mnemonic, {"stx", "stlx"})) return 0;
  uint32_t size = 8;
  const char width = mnemonic.find_last_of("bhw") == mnemonic.size() - 1 ? mnemonic.back() : first_register[0];
  if (width == 'b') size = 1;
  if (width == 'h') size = 2;
  if (width == 'w' || width == 's') size = 4;
  if (width == 'q') size = 16;
  return is_register_pair(mnemonic) ? 2 * size : size;
}

void add_arm_memory(const Capstone& capstone, const arm64_op_mem& place, Instruction& instruction) {
  const cs_arm64& detail = capstone.last().detail->arm64;
  const std::string_view base = capstone.register_name(place.base);
  const std::string_view index = capstone.register_name(place.index);
  const std::string_view first =
      detail.operands[0].type == ARM64_OP_REG ? capstone.register_name(detail.operands[0].reg) : "";
  instruction.memory = {canonical_register(arm, base),
                        canonical_register(arm, index),
                        1,
                        place.disp,
                        arm_access_size(instruction.mnemonic, first),
                        instruction.mnemonic.starts_with("ld"),
                        instruction.mnemonic.starts_with("st")};
  add_register(instruction.reads, arm, base);
  add_register(instruction.reads, arm, index);
  if (detail.writeback) add_register(instruction.writes, arm, base);
}

void add_arm_operands(const Capstone& capstone, Instruction& instruction) {
  const cs_arm64& detail = capstone.last().detail->arm64;
  const std::string& mnemonic = instruction.mnemonic;
  const bool merges = begins_with_any(mnemonic, {"movk", "bfi", "bfxil", "fmla", "fmls", "mla", "mls", "ins"});
  size_t results = result_count(instruction);
  std::optional<Vaddr> constant;
  for (const cs_arm64_op& operand : std::span(detail.operands, detail.op_count)) {
    if (operand.type == ARM64_OP_IMM) constant = operand.imm;
    if (operand.type == ARM64_OP_MEM) {
      add_arm_memory(capstone, operand.mem, instruction);
      results = 0;
    }
    if (operand.type != ARM64_OP_REG) continue;
    if (results == 0 || merges) add_register(instruction.reads, arm, capstone.register_name(operand.reg));
    if (results == 0) continue;
    add_register(instruction.writes, arm, capstone.register_name(operand.reg));
    --results;
  }
  if (detail.cc != ARM64_CC_INVALID || begins_with_any(mnemonic, {"adc", "sbc"}))
    instruction.reads.emplace_back("flags");
  if (detail.update_flags || is_comparison(mnemonic)) instruction.writes.emplace_back("flags");
  if (instruction.flow != Flow::other) instruction.target = constant;
  if (mnemonic == "adr" || (mnemonic.starts_with("ldr") && !instruction.memory)) instruction.reference = constant;
}

// The atomics of Armv8.1, which Capstone 4 lacks, are in every program that GCC links.
void decode_atomic(uint32_t word, Instruction& instruction) {
  constexpr std::string_view arithmetic[] = {"ldadd",  "ldclr",  "ldeor",  "ldset", "ldsmax",
                                             "ldsmin", "ldumax", "ldumin", "swp"};
  const bool is_compare = (word & 0x3fa07c00) == 0x08a07c00;
  const uint32_t operation = word >> 12 & 15;
  if (!is_compare && ((word & 0x3f200c00) != 0x38200000 || operation >= std::size(arithmetic))) return;
  const uint32_t size = word >> 30;
  const bool acquires = (word >> (is_compare ? 22 : 23) & 1) != 0;
  const bool releases = (word >> (is_compare ? 15 : 22) & 1) != 0;
  const auto data_register = [&](uint32_t number) {
    return fmt::format("{}{}", size == 3 ? 'x' : 'w', number == 31 ? "zr" : std::to_string(number));
  };
  const std::string source = data_register(word >> 16 & 31);
  const std::string other = data_register(word & 31);
  const std::string base = (word >> 5 & 31) == 31 ? "sp" : fmt::format("x{}", word >> 5 & 31);
  constexpr std::string_view size_suffixes[] = {"b", "h", "", ""};
  instruction.mnemonic = fmt::format("{}{}{}{}", is_compare ? "cas" : arithmetic[operation], acquires ? "a" : "",
                                     releases ? "l" : "", size_suffixes[size]);
  instruction.operands = fmt::format("{}, {}, [{}]", source, other, base);
  instruction.atomic = true;
  for (const std::string& name : {source, base, is_compare ? other : source})
    add_register(instruction.reads, arm, name);
  add_register(instruction.writes, arm, is_compare ? source : other);
}

}  // namespace

Instruction decode_arm(Capstone& capstone, Bytes code, Vaddr address) {
  if (code.size() < 4) return {address, {code[0]}, ".byte", fmt::format("{:#04x}", code[0])};
  std::optional<Instruction> instruction = capstone.decode(code, address);
  if (instruction) {
    instruction->flow = arm_flow(instruction->mnemonic);
    instruction->atomic = begins_with_any(instruction->mnemonic, {"ldx", "ldax", "stx", "stlx"});
    add_arm_operands(capstone, *instruction);
  } else {
    const auto word = Cursor(code, "an instruction").read<uint32_t>();
    instruction = {address, {code.begin(), code.begin() + 4}, ".inst", fmt::format("{:#010x}", word)};
    decode_atomic(word, *instruction);
  }
  instruction->operation = instruction->mnemonic;
  return std::move(*instruction);
}

void join_address_pairs(std::span<Instruction> code) {
  std::map<std::string, Vaddr> pages;
  for (Instruction& instruction : code) {
    if (instruction.bytes.size() != 4) continue;
    const auto word = Cursor(instruction.bytes, "an instruction").read<uint32_t>();
    const auto page = pages.find(fmt::format("x{}", word >> 5 & 31));
    if (page != pages.end() && (word & 0xffc00000) == 0x91000000) {  // add xd, xn, #offset
      instruction.reference = page->second + (word >> 10 & 0xfff);
    } else if (page != pages.end() && instruction.memory && instruction.memory->index.empty()) {
      instruction.reference = page->second + instruction.memory->displacement;
    }
    for (const std::string& name : instruction.writes) pages.erase(name);
    if (!instruction.falls_through()) pages.clear();
    if (instruction.mnemonic == "adrp" && !instruction.writes.empty()) {
      const uint64_t distance = (word >> 5 & 0x7ffff) << 2 | (word >> 29 & 3);
      pages[instruction.writes[0]] =
          align_down(instruction.address, 4096) + (static_cast<int64_t>(distance << 43) >> 31);
    }
  }
}

}  // namespace tally::annotate
