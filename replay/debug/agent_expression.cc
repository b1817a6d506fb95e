#include "replay/debug/agent_expression.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace tally::replay {
namespace {

enum class AgentOp : uint8_t {
  add = 0x02,
  subtract,
  multiply,
  divide_signed,
  divide,
  remainder_signed,
  remainder,
  shift_left,
  shift_right_signed,
  shift_right,
  logical_not = 0x0e,
  bit_and,
  bit_or,
  bit_xor,
  bit_not,
  equal,
  less_signed,
  less,
  sign_extend,
  load_8,
  load_16,
  load_32,
  load_64,
  jump_if = 0x20,
  jump,
  constant_8,
  constant_16,
  constant_32,
  constant_64,
  load_register,
  end,
  duplicate,
  drop,
  zero_extend,
  swap,
  pick = 0x32,
  rotate,
};

std::optional<uint64_t> divide_signed(int64_t left, int64_t right, bool wants_remainder) {
  if (right == 0 || (left == INT64_MIN && right == -1)) return std::nullopt;
  return wants_remainder ? left % right : left / right;
}

std::optional<uint64_t> apply_binary(AgentOp op, uint64_t left, uint64_t right) {
  const auto signed_left = static_cast<int64_t>(left);
  const auto signed_right = static_cast<int64_t>(right);
  const auto only_if = [](bool is_defined, const auto& compute) {
    return is_defined ? std::optional<uint64_t>(compute()) : std::nullopt;
  };
  switch (op) {
    case AgentOp::add: return left + right;
    case AgentOp::subtract: return left - right;
    case AgentOp::multiply: return left * right;
    case AgentOp::divide_signed: return divide_signed(signed_left, signed_right, false);
    case AgentOp::remainder_signed: return divide_signed(signed_left, signed_right, true);
    case AgentOp::divide: return only_if(right != 0, [&] { return left / right; });
    case AgentOp::remainder: return only_if(right != 0, [&] { return left % right; });
    case AgentOp::shift_left: return only_if(right < 64, [&] { return left << right; });
    case AgentOp::shift_right_signed: return only_if(right < 64, [&] { return signed_left >> right; });
    case AgentOp::shift_right: return only_if(right < 64, [&] { return left >> right; });
    case AgentOp::bit_and: return left & right;
    case AgentOp::bit_or: return left | right;
    case AgentOp::bit_xor: return left ^ right;
    case AgentOp::equal: return left == right ? 1 : 0;
    case AgentOp::less_signed: return signed_left < signed_right ? 1 : 0;
    case AgentOp::less: return left < right ? 1 : 0;
    default: return std::nullopt;
  }
}

class AgentMachine {
 public:
  AgentMachine(Bytes code, const AgentTarget& target) : code_(code), target_(target) {}

  std::optional<uint64_t> run() {
    // gdb makes no loops, so no operation runs twice.
    for (size_t steps = 0; steps < code_.size() && !has_failed_; ++steps) {
      const auto op = static_cast<AgentOp>(operand(1));
      if (op != AgentOp::end) {
        execute(op);
      } else if (const uint64_t result = pop(); !has_failed_) {
        return result;
      }
    }
    return std::nullopt;
  }

 private:
  void execute(AgentOp op) {
    const auto width_from = [&](AgentOp first) {
      return size_t{1} << (static_cast<int>(op) - static_cast<int>(first));
    };
    switch (op) {
      case AgentOp::logical_not: return push(pop() == 0 ? 1 : 0);
      case AgentOp::bit_not: return push(~pop());
      case AgentOp::sign_extend:
      case AgentOp::zero_extend: return extend(operand(1), op == AgentOp::sign_extend);
      case AgentOp::load_8:
      case AgentOp::load_16:
      case AgentOp::load_32:
      case AgentOp::load_64: return load(width_from(AgentOp::load_8));
      case AgentOp::jump_if:
      case AgentOp::jump:
        if (const uint64_t target = operand(2); op == AgentOp::jump || pop() != 0) position_ = target;
        return;
      case AgentOp::constant_8:
      case AgentOp::constant_16:
      case AgentOp::constant_32:
      case AgentOp::constant_64: return push(operand(width_from(AgentOp::constant_8)));
      case AgentOp::load_register: return push(target_.read_register(operand(2)));
      case AgentOp::duplicate: return pick(0);
      case AgentOp::pick: return pick(operand(1));
      case AgentOp::drop: return static_cast<void>(pop());
      case AgentOp::swap: return bury_top(2);
      case AgentOp::rotate: return bury_top(3);
      default: break;
    }
    const uint64_t right = pop();
    push(apply_binary(op, pop(), right));
  }

  // Operands are big-endian.
  uint64_t operand(size_t size) {
    if (!require(position_ + size <= code_.size())) return 0;
    uint64_t value = 0;
    for (const uint8_t byte : code_.subspan(std::exchange(position_, position_ + size), size))
      value = value << 8 | byte;
    return value;
  }

  void extend(uint64_t bits, bool is_signed) {
    if (!require(bits != 0) || bits >= 64) return;
    const uint64_t high = pop() << (64 - bits);
    push(is_signed ? static_cast<uint64_t>(static_cast<int64_t>(high) >> (64 - bits)) : high >> (64 - bits));
  }

  void load(size_t size) {
    uint64_t value = 0;
    if (require(target_.read_memory({pop()}, {reinterpret_cast<uint8_t*>(&value), size}))) push(value);
  }

  void pick(uint64_t depth) {
    if (require(depth < stack_.size())) push(stack_[stack_.size() - 1 - depth]);
  }

  void bury_top(ptrdiff_t count) {
    if (require(count <= std::ssize(stack_))) std::rotate(stack_.end() - count, stack_.end() - 1, stack_.end());
  }

  void push(std::optional<uint64_t> value) {
    if (require(value.has_value())) stack_.push_back(*value);
  }

  uint64_t pop() {
    if (!require(!stack_.empty())) return 0;
    const uint64_t value = stack_.back();
    stack_.pop_back();
    return value;
  }

  bool require(bool holds) {
    has_failed_ |= !holds;
    return holds;
  }

  Bytes code_;
  const AgentTarget& target_;
  size_t position_ = 0;
  std::vector<uint64_t> stack_;
  bool has_failed_ = false;
};

}  // namespace

std::optional<uint64_t> evaluate_agent_expression(Bytes code, const AgentTarget& target) {
  return AgentMachine(code, target).run();
}

}  // namespace tally::replay
