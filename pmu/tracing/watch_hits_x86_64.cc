#include <Zydis/Zydis.h>
#include <cpuid.h>
#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <vector>

#include "pmu/tracing/watch_hits.h"

namespace tally::pmu {
namespace {

struct FullInstruction {
  ZydisDecodedInstruction facts;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> slots;

  std::span<const ZydisDecodedOperand> operands() const { return std::span(slots).first(facts.operand_count); }
};

std::optional<FullInstruction> decode_in_full(Bytes code) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  FullInstruction full;
  if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, code.data(), code.size(), &full.facts, full.slots.data())))
    return {};
  return full;
}

bool is_written(const ZydisDecodedOperand& operand) { return (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0; }

// After the instruction, when the pc is its end. The registers of a masked move's address are as they were before it.
Address address_of_operand(const ZydisDecodedOperand& operand, const user_regs_struct& raw, unsigned address_width) {
  const std::array general = {raw.rax, raw.rcx, raw.rdx, raw.rbx, raw.rsp, raw.rbp, raw.rsi, raw.rdi,
                              raw.r8,  raw.r9,  raw.r10, raw.r11, raw.r12, raw.r13, raw.r14, raw.r15};
  const auto value = [&](ZydisRegister reg) -> uint64_t {
    if (reg == ZYDIS_REGISTER_RIP || reg == ZYDIS_REGISTER_EIP) return raw.rip;
    return reg == ZYDIS_REGISTER_NONE ? 0 : general.at(ZydisRegisterGetId(reg));
  };
  const auto& memory = operand.mem;
  const uint64_t offset = value(memory.base) + value(memory.index) * memory.scale + memory.disp.value;
  const uint64_t segment = memory.segment == ZYDIS_REGISTER_FS   ? raw.fs_base
                           : memory.segment == ZYDIS_REGISTER_GS ? raw.gs_base
                                                                 : 0;
  return {segment + (address_width == 32 ? static_cast<uint32_t>(offset) : offset)};
}

// Whether the string instruction at the pc has just touched the variable, and is going to touch it again.
bool is_amid_string(const WatchHit& hit) {
  constexpr auto any_rep = ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE;
  constexpr uint64_t direction_flag = 0x400, address_space = uint64_t{1} << 57;
  const std::optional<FullInstruction> next = decode_in_full(hit.code_after);
  if (!next || next->facts.meta.category != ZYDIS_CATEGORY_STRINGOP || (next->facts.attributes & any_rep) == 0) {
    return false;
  }
  if (hit.traps_again || !hit.registers) return hit.traps_again;

  const user_regs_struct& raw = hit.registers->raw;
  const uint64_t left = next->facts.address_width == 32 ? static_cast<uint32_t>(raw.rcx) : raw.rcx;
  // A comparison may end at any round.
  const bool is_sure = (next->facts.attributes & ZYDIS_ATTRIB_HAS_REP) != 0;
  const uint64_t rounds = std::min<uint64_t>(left, is_sure ? address_space : 1);
  bool has_touched = false, will_touch = false;
  for (const ZydisDecodedOperand& operand : next->operands()) {
    if (operand.type != ZYDIS_OPERAND_TYPE_MEMORY || (!hit.reads_too && !is_written(operand))) continue;
    const Address at = address_of_operand(operand, raw, next->facts.address_width);
    const uint64_t size = operand.size / 8U, ahead = rounds * size;
    const bool is_backward = (raw.eflags & direction_flag) != 0;
    const Address last = is_backward ? at + size : at - size;
    const Address first_ahead = is_backward ? last - std::min(ahead, last.value) : at;
    has_touched |= hit.whole.overlaps({last, last + size});
    will_touch |= rounds != 0 && hit.whole.overlaps({first_ahead, is_backward ? last : at + ahead});
  }
  return has_touched && will_touch;
}

// Part of a thread's vector registers. Component 1 has the xmm registers, 2 the upper halves of ymm, and 5 the masks.
bool read_state_component(Tid tid, unsigned component, size_t offset, std::span<uint8_t> to) {
  constexpr unsigned state_leaf = 0xd, xmm_start = 160;
  unsigned size = 0, start = xmm_start, unused = 0;
  if (component != 1) __cpuid_count(state_leaf, component, size, start, unused, unused);
  std::vector<uint8_t> state(start + offset + to.size());
  iovec place{state.data(), state.size()};
  if (::ptrace(PTRACE_GETREGSET, raw(tid), NT_X86_XSTATE, &place) != 0 || place.iov_len != state.size()) return false;
  std::memcpy(to.data(), &state[start + offset], to.size());
  return true;
}

// An AVX-512 instruction that computes with its operand reads all of it, as in the translate engine.
bool is_masked(const ZydisDecodedInstruction& facts, const ZydisDecodedOperand& memory) {
  switch (facts.mnemonic) {
    case ZYDIS_MNEMONIC_VMASKMOVPS:
    case ZYDIS_MNEMONIC_VMASKMOVPD:
    case ZYDIS_MNEMONIC_VPMASKMOVD:
    case ZYDIS_MNEMONIC_VPMASKMOVQ:
    case ZYDIS_MNEMONIC_MASKMOVDQU:
    case ZYDIS_MNEMONIC_VMASKMOVDQU: return true;
    default: break;
  }
  constexpr std::array<uint8_t, 3> loads = {0x10, 0x28, 0x6f};
  return facts.encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX && facts.raw.evex.aaa != 0 &&
         (is_written(memory) ||
          (facts.opcode_map == ZYDIS_OPCODE_MAP_0F && std::ranges::count(loads, facts.opcode) != 0));
}

// A bit for each element of the operand, or nothing if that is not known.
std::optional<uint64_t> read_mask(const FullInstruction& instruction, size_t element_size, Tid tid) {
  const ZydisDecodedInstruction& facts = instruction.facts;
  if (facts.encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX) {
    uint64_t mask = 0;
    if (!read_state_component(tid, 5, facts.raw.evex.aaa * sizeof mask,
                              {reinterpret_cast<uint8_t*>(&mask), sizeof mask})) {
      return std::nullopt;
    }
    if (facts.meta.category != ZYDIS_CATEGORY_COMPRESS) return mask;
    // The chosen elements are stored side by side.
    const size_t elements = facts.avx.vector_length / 8U / element_size;
    const int chosen = std::popcount(mask << (64 - elements));
    return chosen == 0 ? 0 : UINT64_MAX >> (64 - chosen);
  }
  const ZydisDecodedOperand& target = instruction.slots[0];
  const ZydisRegister selector = instruction.slots[1].reg.value;
  if (target.type == ZYDIS_OPERAND_TYPE_REGISTER && is_written(target) && target.reg.value == selector) return {};
  constexpr size_t half = 16;
  std::array<uint8_t, 2 * half> vector{};
  const size_t offset = ZydisRegisterGetId(selector) * half;
  const bool is_wide = ZydisRegisterGetClass(selector) == ZYDIS_REGCLASS_YMM;
  if (!read_state_component(tid, 1, offset, std::span(vector).first(half)) ||
      (is_wide && !read_state_component(tid, 2, offset, std::span(vector).last(half)))) {
    return std::nullopt;
  }
  uint64_t mask = 0;
  for (size_t i = 0; i < vector.size() / element_size; ++i) {
    mask |= static_cast<uint64_t>(vector[(i + 1) * element_size - 1] >> 7) << i;
  }
  return mask;
}

// Nothing unless it is a masked instruction whose operand takes in the watched bytes.
std::optional<HitMeaning> meaning_by_mask(const FullInstruction& instruction, const WatchHit& hit) {
  const auto operands = instruction.operands();
  const auto memory = std::ranges::find(operands, ZYDIS_OPERAND_TYPE_MEMORY, &ZydisDecodedOperand::type);
  if (memory == operands.end() || memory->mem.type != ZYDIS_MEMOP_TYPE_MEM || !is_masked(instruction.facts, *memory)) {
    return std::nullopt;
  }
  if (!hit.registers) return HitMeaning::unknown;
  const Address start = address_of_operand(*memory, hit.registers->raw, instruction.facts.address_width);
  const size_t size = memory->size / 8U;
  if (!hit.piece.overlaps({start, start + size})) return std::nullopt;

  // Only maskmovdqu hides its operand, and it chooses bytes.
  const bool is_hidden = memory->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN;
  const size_t element_size = is_hidden ? 1 : std::max(memory->element_size / 8U, 1U);
  const std::optional<uint64_t> mask = read_mask(instruction, element_size, hit.tid);
  if (!mask) return HitMeaning::unknown;
  for (size_t i = 0; i < size / element_size; ++i) {
    const Address element = start + i * element_size;
    if ((*mask >> i & 1) != 0 && hit.piece.overlaps({element, element + element_size})) return HitMeaning::access;
  }
  return HitMeaning::masked_out;
}

}  // namespace

// Instructions have no start marks, so each length is tried. A wrong one would also have to hit the watched address.
HitMeaning meaning_of(const WatchHit& hit) {
  for (size_t length = hit.code_before.size(); length != 0; --length) {
    const std::optional<FullInstruction> last = decode_in_full(hit.code_before.last(length));
    if (!last || last->facts.length != length) continue;
    if (const std::optional<HitMeaning> meaning = meaning_by_mask(*last, hit)) return *meaning;
  }
  return is_amid_string(hit) ? HitMeaning::unfinished : HitMeaning::access;
}

}  // namespace tally::pmu
