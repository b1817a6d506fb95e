#include <algorithm>
#include <array>

#include "pmu/tracing/memory_use.h"

namespace tally::pmu {
namespace {

constexpr MemoryUse no_memory{}, load_only{.loads = true}, store_only{.stores = true}, load_and_store{true, true};

// What tells the instructions of one opcode map apart.
struct OpcodeFields {
  uint8_t opcode = 0;
  uint8_t modrm = 0;
  uint8_t prefix = 0;  // 0x66, 0xf2 or 0xf3, where that is part of the opcode
  enum Escape { legacy, vex, evex } escape = legacy;

  bool has_memory() const { return modrm < 0xc0; }
  bool is(std::initializer_list<uint8_t> opcodes) const { return std::ranges::count(opcodes, opcode) != 0; }
  bool within(uint8_t first, uint8_t last) const { return opcode >= first && opcode <= last; }
  // Whether the ModRM byte's middle field, which extends some opcodes, is one of these.
  bool extension_is(std::initializer_list<int> values) const { return std::ranges::count(values, modrm >> 3 & 7) != 0; }
};

// One character for each opcode: '.' uses no memory, 'L', 'S' and 'B' always load, store or do both, and 'l', 's' and
// 'b' do so if the ModRM byte names memory. For '?', more than the opcode matters.
constexpr std::string_view one_byte_uses =
    "bbll....bbll...."  // 0x00
    "bbll....bbll...."
    "bbll....bbll...."
    "bbll....llll...."
    "................"  // 0x40
    "SSSSSSSSLLLLLLLL"
    "...l....SlSlSSLL"
    "................"
    "??.?llbbsslls.l?"  // 0x80
    "............SL.."
    "LLSSBBLL..SSLLLL"
    "................"
    "bbLL..ss?LLL...L"  // 0xc0
    "bbbb...Ll?l?l?l?"
    "........S......."
    "......??......b?";

// After 0x0f, or its equivalent in a VEX or EVEX prefix.
constexpr std::string_view two_byte_uses =
    "??ll...........l"  // 0x00
    "lslsllls........"
    "........lslsllll"
    "................"
    "llllllllllllllll"  // 0x40
    "llllllllllllllll"
    "llllllllllllllll"
    "lllllll.llllll?s"
    "................"  // 0x80
    "?sssssssssssssss"
    "SL.lbb..SL.bbb?l"
    "bblblllll.?bllll"
    "bblslll?........"  // 0xc0
    "llllllslllllllll"
    "lllllllsllllllll"
    "lllllllSlllllll.";
static_assert(one_byte_uses.size() == 256 && two_byte_uses.size() == 256);

MemoryUse use_by_letter(char letter, const OpcodeFields& fields) {
  if (letter >= 'a' && !fields.has_memory()) return no_memory;
  const char kind = static_cast<char>(letter | 0x20);
  return {kind == 'l' || kind == 'b', kind == 's' || kind == 'b'};
}

MemoryUse one_byte_group_use(const OpcodeFields& fields, uint8_t nesting_level) {
  const bool memory = fields.has_memory();
  if (fields.opcode == 0xc8) return {nesting_level % 32 > 1, true};                    // enter
  if (fields.opcode == 0x8f) return {true, memory};                                    // pop
  if (fields.opcode == 0xff && fields.extension_is({2, 3, 6})) return {memory, true};  // call, push
  if (!memory) return no_memory;
  switch (fields.opcode) {
    case 0xd9:
    case 0xdb:
    case 0xdd:
    case 0xdf: return fields.extension_is({1, 2, 3, 6, 7}) ? store_only : load_only;  // x87
    case 0xf6:
    case 0xf7: return {true, fields.extension_is({2, 3})};  // not, neg
    case 0xff: return {true, fields.extension_is({0, 1})};  // inc, dec
    default: return {true, !fields.extension_is({7})};      // arithmetic, but for cmp
  }
}

// fxsave to clflush. xsave and xsaveopt read the header that they then update.
MemoryUse state_group_use(const OpcodeFields& fields) {
  if (fields.extension_is({0, 3})) return store_only;
  if (fields.extension_is({7}) || (fields.extension_is({6}) && fields.prefix == 0x66)) return no_memory;
  return {true, fields.extension_is({6}) || (fields.extension_is({4}) && fields.prefix != 0xf3)};
}

MemoryUse two_byte_group_use(const OpcodeFields& fields) {
  if (!fields.has_memory()) return no_memory;
  switch (fields.opcode) {
    case 0x00: return fields.extension_is({0, 1}) ? store_only : load_only;            // sldt, str
    case 0x01: return fields.extension_is({0, 1, 4}) ? store_only : load_only;         // sgdt, sidt, smsw
    case 0x7e: return fields.prefix == 0xf3 ? load_only : store_only;                  // movq, movd
    case 0x90: return fields.escape == OpcodeFields::legacy ? store_only : load_only;  // seto, kmov
    case 0xae: return state_group_use(fields);
    case 0xba: return {true, !fields.extension_is({4})};  // bt, or those that change the bit
    default:
      if (fields.extension_is({1})) return load_and_store;  // cmpxchg8b and cmpxchg16b
      return fields.extension_is({4, 5, 7}) ? store_only : load_only;
  }
}

// After 0x0f 0x38.
MemoryUse third_map_use(const OpcodeFields& fields) {
  if (fields.escape == OpcodeFields::legacy) {
    if (fields.is({0xf8, 0xfc})) return load_and_store;  // movdir64b, remote atomics
    const bool stores = fields.is({0xf5, 0xf9}) || (fields.opcode == 0xf1 && fields.prefix != 0xf2) ||
                        (fields.opcode == 0xf6 && fields.prefix == 0);  // wruss, movdiri, movbe, wrss
    return stores ? store_only : load_only;
  }
  if (fields.escape == OpcodeFields::vex) {
    if (fields.within(0xe0, 0xef)) return load_and_store;  // cmpccxadd
    const bool stores_tiles =
        (fields.opcode == 0x49 && fields.prefix == 0x66) || (fields.opcode == 0x4b && fields.prefix == 0xf3);
    return stores_tiles || fields.is({0x2e, 0x2f, 0x8e}) ? store_only : load_only;  // masked moves
  }
  if (fields.is({0xc6, 0xc7})) return no_memory;  // prefetches
  const bool narrows = fields.prefix == 0xf3 && fields.within(0x10, 0x35) && (fields.opcode & 0x0f) <= 5;
  const bool scatters_or_compresses = fields.within(0xa0, 0xa3) || fields.is({0x63, 0x8a, 0x8b});
  return narrows || scatters_or_compresses ? store_only : load_only;
}

MemoryUse use_in_map(unsigned map, const OpcodeFields& fields) {
  if (map == 1) {
    const char letter = two_byte_uses[fields.opcode];
    return letter == '?' ? two_byte_group_use(fields) : use_by_letter(letter, fields);
  }
  if (!fields.has_memory()) return no_memory;
  if (map == 2) return third_map_use(fields);
  const bool extracts = map == 3 && (fields.within(0x14, 0x17) || fields.is({0x19, 0x1b, 0x1d, 0x39, 0x3b}));
  const bool moves_half = map == 5 && fields.is({0x11, 0x7e});
  return extracts || moves_half ? store_only : load_only;
}

// `last` is the last byte of a VEX, XOP or EVEX prefix, and `implied` holds the code of the prefix that it stands for.
MemoryUse escaped_use(unsigned map, const uint8_t* last, uint8_t implied, OpcodeFields::Escape escape) {
  constexpr std::array<uint8_t, 4> prefixes = {0, 0x66, 0xf3, 0xf2};
  return use_in_map(map, {last[1], last[2], prefixes[implied & 3], escape});
}

}  // namespace

MemoryUse memory_use(Bytes code) {
  constexpr size_t longest = 15;
  constexpr std::string_view other_prefixes = "\x26\x2e\x36\x3e\x64\x65\x67\xf0";
  std::array<uint8_t, 2 * longest> padded{};
  std::ranges::copy(code.first(std::min(code.size(), longest)), padded.begin());
  const uint8_t* at = padded.data();
  uint8_t prefix = 0;
  for (;; ++at) {
    if (*at == 0xf2 || *at == 0xf3 || (*at == 0x66 && prefix == 0)) {
      prefix = *at;
    } else if ((*at & 0xf0) != 0x40 && *at != 0x66 && std::ranges::count(other_prefixes, static_cast<char>(*at)) == 0) {
      break;
    }
  }
  if (*at == 0xc5) return escaped_use(1, at + 1, at[1], OpcodeFields::vex);
  if (*at == 0xc4 || (*at == 0x8f && (at[1] & 0x38) != 0))
    return escaped_use(at[1] & 0x1f, at + 2, at[2], OpcodeFields::vex);
  if (*at == 0x62) return escaped_use(at[1] & 0x07, at + 3, at[2], OpcodeFields::evex);
  if (*at == 0x0f && (at[1] == 0x38 || at[1] == 0x3a)) return use_in_map(at[1] == 0x38 ? 2 : 3, {at[2], at[3], prefix});
  if (*at == 0x0f) return use_in_map(1, {at[1], at[2], prefix});
  const OpcodeFields fields{at[0], at[1], prefix};
  const char letter = one_byte_uses[fields.opcode];
  return letter == '?' ? one_byte_group_use(fields, at[3]) : use_by_letter(letter, fields);
}

}  // namespace tally::pmu
