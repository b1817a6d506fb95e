#include "core/symbols/unwind/expression.h"

#include <dwarf.h>

#include <array>

#include "core/cursor.h"
#include "core/error.h"

namespace tally::symbols {
namespace {

constexpr int expression_step_limit = 1000;

std::optional<uint64_t> read_constant(uint8_t opcode, Cursor& code) {
  if (opcode >= DW_OP_lit0 && opcode <= DW_OP_lit31) return opcode - DW_OP_lit0;
  switch (opcode) {
    case DW_OP_const1u: return code.read<uint8_t>();
    case DW_OP_const1s: return code.read<int8_t>();
    case DW_OP_const2u: return code.read<uint16_t>();
    case DW_OP_const2s: return code.read<int16_t>();
    case DW_OP_const4u: return code.read<uint32_t>();
    case DW_OP_const4s: return code.read<int32_t>();
    case DW_OP_const8u:
    case DW_OP_const8s: return code.read<uint64_t>();
    case DW_OP_constu: return code.read_uleb128();
    case DW_OP_consts: return code.read_sleb128();
    default: return std::nullopt;
  }
}

std::optional<uint64_t> apply_binary(uint8_t opcode, uint64_t a, uint64_t b) {
  const auto signed_a = static_cast<int64_t>(a);
  const auto signed_b = static_cast<int64_t>(b);
  switch (opcode) {
    case DW_OP_plus: return a + b;
    case DW_OP_minus: return a - b;
    case DW_OP_mul: return a * b;
    case DW_OP_div:
      if (b == 0) return std::nullopt;
      return signed_b == -1 ? -a : static_cast<uint64_t>(signed_a / signed_b);
    case DW_OP_mod: return b == 0 ? std::nullopt : std::optional(a % b);
    case DW_OP_and: return a & b;
    case DW_OP_or: return a | b;
    case DW_OP_xor: return a ^ b;
    case DW_OP_shl: return b < 64 ? a << b : 0;
    case DW_OP_shr: return b < 64 ? a >> b : 0;
    case DW_OP_shra: return signed_a >> std::min<uint64_t>(b, 63);
    case DW_OP_eq: return a == b;
    case DW_OP_ne: return a != b;
    case DW_OP_lt: return signed_a < signed_b;
    case DW_OP_le: return signed_a <= signed_b;
    case DW_OP_gt: return signed_a > signed_b;
    case DW_OP_ge: return signed_a >= signed_b;
    default: return std::nullopt;
  }
}

// Any fault clears `valid_`, which ends the run.
class StackMachine {
 public:
  StackMachine(Bytes expression, ExpressionInputs& inputs) : code_(expression, "a DWARF expression"), inputs_(inputs) {}

  std::optional<uint64_t> run(std::optional<uint64_t> initial) {
    if (initial) push(initial);
    for (int steps = 0; valid_ && !code_.at_end(); ++steps) {
      if (steps == expression_step_limit) return std::nullopt;
      step(code_.read<uint8_t>());
    }
    const uint64_t result = pop();
    return valid_ ? std::optional(result) : std::nullopt;
  }

 private:
  void step(uint8_t opcode) {
    if (opcode >= DW_OP_breg0 && opcode <= DW_OP_breg31) return push_register(opcode - DW_OP_breg0);
    if (const auto constant = read_constant(opcode, code_)) return push(constant);
    switch (opcode) {
      case DW_OP_nop: return;
      case DW_OP_bregx: return push_register(code_.read_uleb128());
      case DW_OP_deref: return push(inputs_.memory_word(pop()));
      case DW_OP_deref_size: return push_memory(code_.read<uint8_t>());
      case DW_OP_dup: return push(peek(0));
      case DW_OP_over: return push(peek(1));
      case DW_OP_pick: return push(peek(code_.read<uint8_t>()));
      case DW_OP_drop: pop(); return;
      case DW_OP_swap: return sink_top(1);
      case DW_OP_rot: return sink_top(2);
      case DW_OP_neg: return push(-pop());
      case DW_OP_not: return push(~pop());
      case DW_OP_abs: {
        const uint64_t value = pop();
        return push(static_cast<int64_t>(value) < 0 ? -value : value);
      }
      case DW_OP_plus_uconst: return push(pop() + code_.read_uleb128());
      case DW_OP_skip: return jump_if(true);
      case DW_OP_bra: return jump_if(pop() != 0);
      default: {
        const uint64_t right = pop();
        return push(apply_binary(opcode, pop(), right));
      }
    }
  }

  void push(std::optional<uint64_t> value) {
    valid_ = valid_ && value && size_ < stack_.size();
    if (valid_) stack_[size_++] = *value;
  }
  uint64_t pop() {
    valid_ = valid_ && size_ > 0;
    return valid_ ? stack_[--size_] : 0;
  }
  std::optional<uint64_t> peek(size_t depth) const {
    return depth < size_ ? std::optional(stack_[size_ - 1 - depth]) : std::nullopt;
  }
  void sink_top(size_t depth) {
    valid_ = valid_ && depth < size_;
    for (size_t i = 1; valid_ && i <= depth; ++i) std::swap(stack_[size_ - i], stack_[size_ - i - 1]);
  }
  void push_register(uint64_t number) {
    const int64_t offset = code_.read_sleb128();
    const auto value = inputs_.register_value(number);
    push(value ? std::optional(*value + offset) : std::nullopt);
  }
  void push_memory(unsigned size) {
    const auto word = inputs_.memory_word(pop());
    push(word && size < 8 ? std::optional(*word & ((uint64_t{1} << 8 * size) - 1)) : word);
  }
  void jump_if(bool taken) {
    const auto distance = code_.read<int16_t>();
    if (taken) code_.seek(code_.position() + distance);
  }

  Cursor code_;
  ExpressionInputs& inputs_;
  std::array<uint64_t, 32> stack_{};
  size_t size_ = 0;
  bool valid_ = true;
};

}  // namespace

std::optional<uint64_t> evaluate_expression(Bytes expression, ExpressionInputs& inputs,
                                            std::optional<uint64_t> initial) {
  try {
    return StackMachine(expression, inputs).run(initial);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace tally::symbols
