// A length-first x86-64 decoder. Translation copies most instructions unchanged, so it needs only their length, their
// effect on control flow and flags, and where a rip-relative displacement is. Tables answer that several times faster
// than a full decoder. Encodings that they do not cover go to Zydis, which the tests also hold the tables against.
#pragma once

#include <algorithm>
#include <cstring>

#include "core/types.h"

namespace tally::pmu::translate {

inline constexpr size_t longest_instruction = 15;

enum class Op : uint8_t {
  plain,  // control goes on to the next instruction; any other kind ends a block
  jump,
  conditional_jump,
  counted_jump,  // loop, loope, loopne and jrcxz, which have only a short form
  call,
  indirect_jump,
  indirect_call,
  function_return,
  system_call,
  legacy_system_call,  // int $0x80
  transaction,         // xbegin
  loads_flags,         // popf, which can turn on single-stepping
  varying,             // its result depends on the machine or the moment: cpuid, rdtsc, rdrand and the like
  marker,              // a no-op of api/tally/region.h
  runs_in_place,       // too rare to deserve a template, so the supervisor steps it at its own address
  far_transfer,        // changes the code segment or the operand size of rip
  undecodable,
};

constexpr bool is_conditional(Op op) { return op == Op::conditional_jump || op == Op::counted_jump; }
constexpr bool is_branch(Op op) { return op >= Op::jump && op <= Op::function_return; }

// Translated code finds its thread's counters through gs, so the program's own uses of it must be rewritten.
enum class SegmentUse : uint8_t {
  none,
  operand,      // the memory operand is relative to gs
  reads_base,   // rdgsbase
  writes_base,  // wrgsbase
};

enum class FlagUse : uint8_t {
  none,  // reads no status flag; may write some
  reads,
  writes_all,
  writes_all_but_carry,  // or reads the carry, and then writes them all
};

struct Decoded {
  uint8_t length = 0;
  Op op = Op::undecodable;
  FlagUse flags = FlagUse::reads;
  uint8_t opcode_at = 0;  // after legacy and REX prefixes
  uint8_t modrm_at = 0;   // 0 if there is no ModRM byte
  bool rip_relative = false;
  bool may_store = false;   // to memory other than the top of the stack
  bool serializes = false;  // cpuid or serialize, after which a thread must see the code that others have written
  SegmentUse segment = SegmentUse::none;
  int32_t displacement = 0;  // of a direct branch or a rip-relative operand, from the end of the instruction
};

// An instruction of the program.
struct Instruction : Decoded {
  Bytes code;
  Address address;

  Address next() const { return address + length; }
  // Of a direct branch, or of a rip-relative operand.
  Address target() const { return next() + displacement; }
  bool has_prefix(uint8_t prefix) const { return std::ranges::count(code.first(opcode_at), prefix) != 0; }
};

// For an Op::varying instruction.
inline bool is_cpuid(const Decoded& decoded, Bytes code) { return code[decoded.length - 1] == 0xa2; }

using DecodeFunction = Decoded (*)(Bytes code);

// Gives Op::undecodable if the tables do not cover the instruction, or `code` ends inside it.
Decoded decode_by_table(Bytes code);
// For what the tables leave out. It is kept apart so that a static program need not link Zydis.
Decoded decode_by_zydis(Bytes code);

template <typename T>
T load(const uint8_t* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

// Whether the conditional or counted jump in `code` would be taken.
bool jump_taken(Bytes code, uint64_t flags, uint64_t rcx);

}  // namespace tally::pmu::translate
