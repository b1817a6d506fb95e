#include "pmu/translate/x86_64/stack_switch.h"

#include <bitset>
#include <optional>

#include "pmu/translate/x86_64/decoder.h"

namespace tally::pmu::translate {
namespace {

// Follows the stack pointer through the 64-bit moves of a stretch of code.
class StackPointerScan {
 public:
  // The verdict, once there is one.
  std::optional<bool> take(const Decoded& instruction, Bytes code) {
    if (instruction.modrm_at == 0 || instruction.opcode_at == 0) return std::nullopt;
    const uint8_t rex = code[instruction.opcode_at - 1];
    if ((rex & 0xf8) != 0x48) return std::nullopt;
    const uint8_t modrm = code[instruction.modrm_at];
    const bool in_memory = modrm < 0xc0;
    const unsigned field = modrm >> 3 & 7;
    const Operand reg{field | (rex & 4U) << 1, false};
    const unsigned base = in_memory && (modrm & 7) == rsp ? code[instruction.modrm_at + 1] & 7 : modrm & 7;
    const Operand other{instruction.rip_relative ? rip : base | (rex & 1U) << 3, in_memory};
    switch (code[instruction.opcode_at]) {
      case mov_from_register: return move(reg, other);
      case mov_to_register: return move(other, reg);
      case lea: return other.is_base(rsp) && !reg.is(rsp) ? move({rsp, false}, reg) : std::nullopt;
      case xchg: return reg.is(rsp) || other.is(rsp) ? std::optional(true) : std::nullopt;
      // A function that aligns its frame, or makes one of variable size, later reloads its own stack pointer.
      case sub_from_operand: return other.is(rsp) ? std::optional(false) : std::nullopt;
      case arithmetic_with_byte:
      case arithmetic_with_word: return other.is(rsp) && field == and_field ? std::optional(false) : std::nullopt;
      default: return std::nullopt;
    }
  }

 private:
  static constexpr unsigned rsp = 4, rbp = 5, rip = 16, and_field = 4;
  enum Opcode : uint8_t {
    sub_from_operand = 0x29,
    arithmetic_with_word = 0x81,
    arithmetic_with_byte = 0x83,
    xchg = 0x87,
    mov_from_register = 0x89,
    mov_to_register = 0x8b,
    lea = 0x8d,
  };
  struct Operand {
    unsigned number;  // of the register, or of the base register
    bool in_memory;

    bool is(unsigned wanted) const { return !in_memory && number == wanted; }
    bool is_base(unsigned wanted) const { return in_memory && number == wanted; }
  };

  std::optional<bool> move(Operand from, Operand to) {
    if (to.is(rsp)) {
      // Compiled code that has a frame pointer also works out its own stack pointer in other registers.
      const bool is_own =
          from.in_memory ? from.number == rsp || from.number == rbp : copies_[from.number] || copies_[rbp];
      return saved_ && !is_own;
    }
    saved_ = saved_ || (from.is(rsp) && !to.is(rbp));
    if (!to.in_memory) copies_[to.number] = from.is(rsp) || (!from.in_memory && copies_[from.number]);
    return std::nullopt;
  }

  bool saved_ = false;
  std::bitset<16> copies_;  // the registers that hold the function's own stack pointer
};

}  // namespace

bool switches_stack(Bytes function) {
  constexpr int most_instructions = 96;
  StackPointerScan scan;
  for (int i = 0; i < most_instructions && !function.empty(); ++i) {
    const Decoded instruction = decode_by_table(function);
    const Op op = instruction.op;
    if (op != Op::plain && op != Op::conditional_jump && op != Op::system_call) return false;
    if (const std::optional<bool> verdict = scan.take(instruction, function)) return *verdict;
    function = function.subspan(instruction.length);
  }
  return false;
}

}  // namespace tally::pmu::translate
