#include "pmu/translate/x86_64/decoder.h"

#include <algorithm>
#include <array>

#include "pmu/tracing/region_markers.h"

namespace tally::pmu::translate {
namespace {

enum class Immediate : uint8_t { none, byte, word, enter, up_to_32, up_to_64, address };

struct Form {
  bool known = true;
  bool has_modrm = false;
  bool only_loads = false;
  bool special = false;  // the ModRM byte or a prefix decides more
  Immediate immediate = Immediate::none;
  Op op = Op::plain;
  FlagUse flags = FlagUse::none;
  SegmentUse segment = SegmentUse::none;
};

using Forms = std::array<Form, 256>;

struct Span {
  constexpr Span(int only) : first(only), last(only) {}
  constexpr Span(int from, int to) : first(from), last(to) {}
  int first;
  int last;
};

template <typename T>
constexpr void set(Forms& forms, T Form::* field, T value, std::initializer_list<Span> opcodes) {
  for (const Span& span : opcodes) {
    for (int opcode = span.first; opcode <= span.last; ++opcode) forms[opcode].*field = value;
  }
}

constexpr FlagUse arithmetic_flags(unsigned operation) {
  const bool with_carry = operation == 2 || operation == 3;
  return with_carry ? FlagUse::writes_all_but_carry : FlagUse::writes_all;
}

constexpr Forms one_byte_forms = [] {
  Forms f{};
  for (int operation = 0; operation < 8; ++operation) {
    const int base = operation * 8;
    set(f, &Form::flags, arithmetic_flags(operation), {{base, base + 5}});
    set(f, &Form::has_modrm, true, {{base, base + 3}});
    set(f, &Form::only_loads, true, {{operation == 7 ? base : base + 2, base + 3}});
    f[base + 4].immediate = Immediate::byte;
    f[base + 5].immediate = Immediate::up_to_32;
    f[base + 6].known = f[base + 7].known = false;
  }
  set(f, &Form::known, false, {{0x40, 0x4f}, 0x60, 0x61, 0x82, 0x9a, 0xce, {0xd4, 0xd6}, 0xea});
  set(f, &Form::has_modrm, true,
      {0x63, 0x69, 0x6b, {0x80, 0x8f}, 0xc0, 0xc1, 0xc6, 0xc7, {0xd0, 0xd3}, {0xd8, 0xdf}, 0xf6, 0xf7, 0xfe, 0xff});
  set(f, &Form::only_loads, true, {0x63, 0x69, 0x6b, 0x84, 0x85, 0x8a, 0x8b, 0x8d});
  set(f, &Form::immediate, Immediate::byte,
      {0x6a, 0x6b, {0x70, 0x7f}, 0x80, 0x83, 0xa8, {0xb0, 0xb7}, 0xc0, 0xc1, 0xc6, 0xcd, {0xe0, 0xe7}, 0xeb});
  set(f, &Form::immediate, Immediate::word, {0xc2, 0xca});
  set(f, &Form::immediate, Immediate::enter, {0xc8});
  set(f, &Form::immediate, Immediate::up_to_32, {0x68, 0x69, 0x81, 0xa9, 0xc7, 0xe8, 0xe9});
  set(f, &Form::immediate, Immediate::up_to_64, {{0xb8, 0xbf}});
  set(f, &Form::immediate, Immediate::address, {{0xa0, 0xa3}});
  set(f, &Form::flags, FlagUse::writes_all, {0x84, 0x85, 0xa8, 0xa9});
  set(f, &Form::flags, FlagUse::reads,
      {{0x70, 0x7f}, 0x9c, 0x9f, 0xa6, 0xa7, 0xae, 0xaf, 0xcc, 0xcd, 0xda, 0xdb, 0xe0, 0xe1, 0xf1, 0xf4, 0xf5});
  set(f, &Form::op, Op::conditional_jump, {{0x70, 0x7f}});
  set(f, &Form::op, Op::counted_jump, {{0xe0, 0xe3}});
  set(f, &Form::op, Op::jump, {0xe9, 0xeb});
  set(f, &Form::op, Op::call, {0xe8});
  set(f, &Form::op, Op::function_return, {0xc2, 0xc3});
  set(f, &Form::op, Op::far_transfer, {0xca, 0xcb});
  set(f, &Form::op, Op::loads_flags, {0x9d});
  set(f, &Form::op, Op::runs_in_place, {0xcf});  // iret
  set(f, &Form::special, true,
      {0x80,
       0x81,
       0x83,
       0x87,
       0x8c,
       0x8e,
       0x8f,
       {0xa2, 0xa5},
       0xaa,
       0xab,
       0xc0,
       0xc1,
       0xc7,
       0xcd,
       {0xd0, 0xd3},
       0xf6,
       0xf7,
       0xfe,
       0xff});
  return f;
}();

constexpr Forms two_byte_forms = [] {
  Forms f{};
  set(f, &Form::has_modrm, true, {{0x00, 0xff}});
  set(f, &Form::has_modrm, false,
      {{0x05, 0x09}, 0x0b, 0x0e, {0x30, 0x37}, 0x77, {0x80, 0x8f}, {0xa0, 0xa2}, {0xa8, 0xaa}, {0xc8, 0xcf}});
  set(f, &Form::known, false, {0x04, 0x0a, 0x0c, 0x0f, {0x20, 0x27}, 0x36, {0x39, 0x3f}, {0x78, 0x7b}, 0xa6, 0xa7});
  set(f, &Form::only_loads, true, {0x10, 0x18, 0x1f, 0x28, {0x40, 0x6f}, 0xaf, 0xb6, 0xb7, 0xbe, 0xbf});
  set(f, &Form::immediate, Immediate::byte, {{0x70, 0x73}, 0xa4, 0xac, 0xba, 0xc2, {0xc4, 0xc6}});
  set(f, &Form::immediate, Immediate::up_to_32, {{0x80, 0x8f}});
  set(f, &Form::flags, FlagUse::writes_all, {0x2e, 0x2f, 0xb0, 0xb1, 0xc0, 0xc1});
  set(f, &Form::flags, FlagUse::reads, {0x01, 0x0b, {0x40, 0x4f}, {0x80, 0x9f}, 0xb9, 0xff});
  set(f, &Form::op, Op::conditional_jump, {{0x80, 0x8f}});
  set(f, &Form::op, Op::system_call, {0x05});
  set(f, &Form::op, Op::far_transfer, {0x34});
  set(f, &Form::op, Op::varying, {0x31, 0xa2});
  set(f, &Form::op, Op::runs_in_place, {0xa8, 0xa9, 0xb5});  // push gs, pop gs, lgs
  set(f, &Form::special, true, {0x01, 0x1f, 0xae, 0xc7});
  return f;
}();

enum Prefix : uint8_t {
  other_prefix = 1,
  operand_size = 2,
  address_size = 4,
  gs_segment = 8,
  rex = 16,
  rex_wide = 32,
};

constexpr std::array<uint8_t, 256> prefix_kinds = [] {
  std::array<uint8_t, 256> kinds{};
  for (const int byte : {0x26, 0x2e, 0x36, 0x3e, 0x64, 0xf0, 0xf2, 0xf3}) kinds[byte] = other_prefix;
  for (int byte = 0x40; byte <= 0x4f; ++byte) kinds[byte] = byte >= 0x48 ? rex | rex_wide : rex;
  kinds[0x65] = gs_segment;
  kinds[0x66] = operand_size;
  kinds[0x67] = address_size;
  return kinds;
}();

// Decoding never looks further than this, so its input is padded to this size in place of a check at every byte.
constexpr size_t furthest_look = 32;

// The form of an opcode in the 0F38 (2) or 0F3A (3) map, or with VEX or EVEX also in the 0F map (1).
Form extended_form(unsigned map, uint8_t opcode) {
  const bool has_byte = map == 3 || (map == 1 && two_byte_forms[opcode].immediate == Immediate::byte);
  return {.known = map >= 1 && map <= 3,
          .has_modrm = map != 1 || opcode != 0x77,
          .immediate = has_byte ? Immediate::byte : Immediate::none,
          .flags = map == 2 && opcode == 0xf6 ? FlagUse::reads : FlagUse::none};
}

// Reads the opcode bytes, leaving `at` after them.
Form read_opcode(const uint8_t*& at) {
  const uint8_t first = *at++;
  switch (first) {
    case 0x0f: {
      const uint8_t second = *at++;
      if (second != 0x38 && second != 0x3a) return two_byte_forms[second];
      return extended_form(second == 0x38 ? 2 : 3, *at++);
    }
    case 0xc5: at += 2; return extended_form(1, at[-1]);
    case 0xc4: at += 3; return extended_form(at[-3] & 0x1f, at[-1]);
    case 0x62: at += 4; return extended_form(at[-4] & 0x07, at[-1]);
    default: return one_byte_forms[first];
  }
}

void refine_group_ff(Form& form, unsigned reg) {
  if (reg < 2) form.flags = FlagUse::writes_all_but_carry;
  if (reg == 2) form.op = Op::indirect_call;
  if (reg == 4) form.op = Op::indirect_jump;
  if (reg == 3 || reg == 5) form.op = Op::far_transfer;
  form.only_loads = reg == 6;
}

// `next` is the byte after the opcode. Returns whether the instruction stores without a ModRM byte.
bool refine_one_byte(Form& form, uint8_t opcode, uint8_t next, bool has_only_rex_wide) {
  const unsigned reg = next >> 3 & 7;
  switch (opcode) {
    case 0x80:
    case 0x81:
    case 0x83:
      form.flags = arithmetic_flags(reg);
      form.only_loads = reg == 7;
      break;
    case 0x87: form.op = next == 0xdb && has_only_rex_wide ? Op::marker : Op::plain; break;
    case 0x8c:
    case 0x8e: form.op = reg == 5 ? Op::runs_in_place : Op::plain; break;  // mov from or to gs
    case 0x8f: form.known = reg == 0; break;                               // the rest is AMD's XOP
    case 0xc7: form.op = next == 0xf8 ? Op::transaction : Op::plain; break;
    case 0xcd: form.op = next == 0x80 ? Op::legacy_system_call : Op::plain; break;
    case 0xf6:
    case 0xf7:
      if (reg < 2) form.immediate = opcode == 0xf6 ? Immediate::byte : Immediate::up_to_32;
      if (reg < 2 || reg == 3) form.flags = FlagUse::writes_all;
      form.only_loads = reg != 2 && reg != 3;
      break;
    case 0xfe: form.flags = FlagUse::writes_all_but_carry; break;
    case 0xff: refine_group_ff(form, reg); break;
    default:
      if (!form.has_modrm) return true;
      if (reg == 2 || reg == 3) form.flags = FlagUse::reads;  // rcl and rcr
  }
  return false;
}

void refine_two_byte(Form& form, uint8_t opcode, const uint8_t* modrm) {
  const bool on_register = *modrm >= 0xc0;
  const unsigned reg = *modrm >> 3 & 7;
  if (opcode == 0x01 && (*modrm == 0xf9 || *modrm == 0xd0)) form.op = Op::varying;  // rdtscp, xgetbv
  if (opcode == 0xc7 && on_register && reg >= 6) form.op = Op::varying;             // rdrand, rdseed, rdpid
  if (opcode == 0xae && on_register && reg == 1) form.segment = SegmentUse::reads_base;
  if (opcode == 0xae && on_register && reg == 3) form.segment = SegmentUse::writes_base;
  if (opcode == 0x1f && x86_region_marker({modrm - 2, x86_region_marker_size})) form.op = Op::marker;
}

size_t modrm_length(const uint8_t* modrm) {
  const unsigned mod = *modrm >> 6;
  if (mod == 3) return 1;
  const bool has_sib = (*modrm & 7) == 4;
  const unsigned base = (has_sib ? modrm[1] : *modrm) & 7;
  const size_t displacement = mod == 1 ? 1 : (mod == 2 || base == 5 ? 4 : 0);
  return 1 + (has_sib ? 1 : 0) + displacement;
}

size_t immediate_length(Immediate immediate, unsigned prefixes) {
  const size_t narrow = (prefixes & (operand_size | rex_wide)) == operand_size ? 2 : 4;
  switch (immediate) {
    case Immediate::up_to_32: return narrow;
    case Immediate::up_to_64: return (prefixes & rex_wide) != 0 ? 8 : narrow;
    case Immediate::address: return (prefixes & address_size) != 0 ? 4 : 8;
    default: return static_cast<size_t>(immediate);
  }
}

// Fills in what only an instruction that is not plain has. `end` is just past it.
void describe_control(Decoded& result, const Form& form, unsigned prefixes, const uint8_t* end) {
  if (form.op > Op::transaction) return;
  if ((prefixes & (operand_size | rex_wide)) == operand_size && form.op != Op::system_call) {
    result.op = Op::far_transfer;
  } else if (form.op <= Op::call || form.op == Op::transaction) {
    result.displacement = form.immediate == Immediate::byte ? load<int8_t>(end - 1) : load<int32_t>(end - 4);
  }
}

// For an instruction that has a gs prefix among others.
void describe_gs_prefix(Decoded& result, const uint8_t* start) {
  const uint8_t* const opcode = start + result.opcode_at;
  // Of fs and gs, the later prefix holds.
  const auto is_fs_or_gs = [](uint8_t prefix) { return prefix == 0x64 || prefix == 0x65; };
  if (*std::find_if(std::reverse_iterator(opcode), std::reverse_iterator(start), is_fs_or_gs) != 0x65) return;

  const bool has_operand = result.modrm_at != 0 && start[result.modrm_at] < 0xc0;
  const bool only_computes_address = *opcode == 0x8d || (*opcode == 0x0f && opcode[1] == 0x1f);  // lea, nop
  if (has_operand && !only_computes_address) {
    const bool is_vex = *opcode == 0xc4 || *opcode == 0x62;
    // pop computes its address after it has moved rsp, and a vector index cannot be added up in 32 bits.
    const bool is_awkward = *opcode == 0x8f || (is_vex && std::find(start, opcode, 0x67) != opcode);
    result.segment = SegmentUse::operand;
    if (is_awkward) result.op = Op::runs_in_place;
  } else if (!has_operand && result.op == Op::plain) {
    // String instructions, xlat, maskmov and mov with a 64-bit address use the segment with no ModRM operand.
    const bool is_maskmov = result.modrm_at != 0 && start[result.modrm_at - 1] == 0xf7 && *opcode != 0xf7;
    const bool is_implicit = (*opcode >= 0xa0 && *opcode <= 0xaf && (*opcode & 0xfe) != 0xa8) || *opcode == 0xd7;
    if (is_maskmov || is_implicit) result.op = Op::runs_in_place;
  }
}

Decoded decode_padded(const uint8_t* start, size_t available) {
  const uint8_t* at = start;
  unsigned prefixes = 0;
  // REX counts only as the last prefix.
  for (; prefix_kinds[*at] != 0; ++at) {
    if (at - start == longest_instruction) return {};
    prefixes = (prefixes & ~(rex | rex_wide)) | prefix_kinds[*at];
  }
  const uint8_t* const opcode = at;
  Form form = read_opcode(at);
  Decoded result{.opcode_at = static_cast<uint8_t>(opcode - start)};
  if (form.special && *opcode == 0x0f) refine_two_byte(form, opcode[1], at);
  if (form.special && *opcode != 0x0f)
    result.may_store = refine_one_byte(form, *opcode, *at, opcode == start + 1 && *start == 0x48);
  if (form.has_modrm) {
    result.modrm_at = static_cast<uint8_t>(at - start);
    result.may_store = *at < 0xc0 && !form.only_loads;
    result.rip_relative = (*at & 0xc7) == 0x05;
    if (result.rip_relative) result.displacement = load<int32_t>(at + 1);
    at += modrm_length(at);
  }
  at += immediate_length(form.immediate, prefixes);

  const auto length = static_cast<size_t>(at - start);
  if (!form.known || length > std::min(available, longest_instruction)) return {};
  result.length = static_cast<uint8_t>(length);
  result.op = form.op;
  result.flags = form.flags;
  result.serializes = *opcode == 0x0f && (opcode[1] == 0xa2 || (opcode[1] == 0x01 && opcode[2] == 0xe8));
  if (form.op != Op::plain) describe_control(result, form, prefixes, at);
  result.segment = form.segment;
  if ((prefixes & gs_segment) != 0) describe_gs_prefix(result, start);
  return result;
}

}  // namespace

Decoded decode_by_table(Bytes code) {
  if (code.size() >= furthest_look) return decode_padded(code.data(), code.size());
  std::array<uint8_t, furthest_look> padded{};
  std::ranges::copy(code, padded.begin());
  return decode_padded(padded.data(), code.size());
}

bool jump_taken(Bytes code, uint64_t flags, uint64_t rcx) {
  const Decoded jump = decode_by_table(code);
  const uint8_t opcode = code[jump.opcode_at + (code[jump.opcode_at] == 0x0f ? 1 : 0)];
  const uint64_t zero = flags >> 6 & 1;
  if (jump.op == Op::counted_jump) {
    if (std::ranges::count(code.first(jump.opcode_at), 0x67) != 0) rcx &= 0xffffffff;
    return opcode == 0xe3 ? rcx == 0 : rcx != 1 && (opcode == 0xe2 || zero == (opcode & 1U));
  }
  // The flags that each pair of conditions tests, with bit 12 standing for "sign differs from overflow".
  constexpr std::array<uint64_t, 8> tested = {0x800, 0x1, 0x40, 0x41, 0x80, 0x4, 0x1000, 0x1040};
  const uint64_t extended = (flags & 0xfff) | ((flags >> 7 ^ flags >> 11) & 1) << 12;
  return ((extended & tested[opcode >> 1 & 7]) != 0) != ((opcode & 1) != 0);
}

}  // namespace tally::pmu::translate
