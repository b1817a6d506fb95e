#include "core/symbols/unwind.h"

#include "core/symbols/module.h"
#include "core/symbols/unwind/code_patterns.h"
#include "core/symbols/unwind/expression.h"
#include "core/symbols/unwind_table.h"

namespace tally::symbols {
namespace {

constexpr uint64_t small_frame_words = 8;
// Above these bits, AArch64 keeps a return address's signature.
constexpr uint64_t aarch64_address_mask = (uint64_t{1} << 48) - 1;
// Further than this from the stack pointer, a frame pointer is more likely to be some other value.
constexpr uint64_t largest_frame = uint64_t{64} << 20;

// A register's value, or the place to read it from should it be needed.
struct RegisterState {
  enum class Is : uint8_t { value, saved, unknown };

  uint64_t word;
  Is is;
};

// The registers of one frame, which each step turns into those of its caller.
class StackWalk final : ExpressionInputs {
 public:
  StackWalk(const DwarfRegisters& registers, UnwindSource& source, Architecture architecture)
      : source_(source), architecture_(architecture), roles_(roles_of(architecture)) {
    for (size_t i = 0; i < registers.size(); ++i) set(i, registers[i]);
  }

  StackEnd run(std::vector<StackFrame>& frames, size_t depth_limit) {
    frames.assign(1, {Address{pc()}});
    std::optional<LoadedModule> code = source_.code_at(frames.back().pc);
    for (;;) {
      const uint64_t callee_sp = sp();
      if (const auto end = step(frames.back(), code)) return *end;
      if (pc() == 0 && !interrupted_) return StackEnd::complete;

      const StackFrame caller{Address{pc()}, !interrupted_};
      if (caller.pc == frames.back().pc && sp() == callee_sp) return StackEnd::lost;
      code = source_.code_at(caller.site());
      if (!code && !interrupted_) return StackEnd::lost;
      if (frames.size() >= depth_limit) return StackEnd::depth_limit;
      frames.push_back(caller);
    }
  }

 private:
  using Is = RegisterState::Is;
  using How = RegisterRule::How;
  // Why the walk ends here; nothing if the step reached a caller.
  using Outcome = std::optional<StackEnd>;

  Outcome step(StackFrame& frame, const std::optional<LoadedModule>& code) {
    read_failed_ = false;
    // A pc outside all code comes of calling through a bad pointer.
    if (!code) return follow(entry_rule(architecture_));
    if (code->module == nullptr) {
      const bool frameless = interrupted_ && !is_arm() && find_return_address(1, true);
      return frameless ? std::nullopt : follow_frame_pointer();
    }
    const UnwindRule& rule = code->module->unwind_table().rule_at(frame.site().value - code->bias);
    if (rule.signal_frame) frame.is_return_address = false;
    switch (rule.kind) {
      case UnwindRule::Kind::described: return follow(rule);
      case UnwindRule::Kind::outermost: return StackEnd::complete;
      case UnwindRule::Kind::frame_pointer: return follow_frame_pointer();
      case UnwindRule::Kind::small_frame: break;
    }
    if (!is_arm()) return find_return_address(small_frame_words, false) ? std::nullopt : follow_frame_pointer();
    return interrupted_ ? follow(entry_rule(architecture_)) : follow_frame_pointer();
  }

  Outcome follow(const UnwindRule& rule) {
    const auto cfa = frame_address(rule);
    if (!cfa) return failure();
    // Rules refer to this frame's registers, so none may change until all are worked out.
    std::array<RegisterState, tracked_registers> restored;
    for (size_t i = 0; i < rule.registers.size(); ++i) restored[i] = restore(rule.registers[i], *cfa);
    set(roles_.stack_pointer, *cfa);
    for (size_t i = 0; i < rule.registers.size(); ++i) registers_[rule.registers[i].number] = restored[i];

    const auto return_address = register_value(rule.return_column);
    if (!return_address || !register_value(roles_.stack_pointer)) return failure();
    arrive(*return_address, rule.signal_frame, false);
    return std::nullopt;
  }

  std::optional<uint64_t> frame_address(const UnwindRule& rule) {
    if (rule.cfa_expression.size != 0) return evaluate(rule.cfa_expression, std::nullopt);
    // An AArch64 frame record may lie anywhere in its frame, so following one leaves the stack pointer unknown. This
    // frame's own record, and the rule's offset for it, make up for that.
    if (is_arm() && came_by_frame_pointer_ && !rule.signal_frame) {
      for (const RegisterRule& change : rule.registers) {
        if (change.number != roles_.frame_pointer || change.how != How::saved_at_offset) continue;
        if (const auto record = register_value(change.number)) return *record - change.offset;
      }
    }
    const auto base = register_value(rule.cfa_register);
    return base ? std::optional(*base + rule.cfa_offset) : std::nullopt;
  }

  RegisterState restore(const RegisterRule& rule, uint64_t cfa) {
    switch (rule.how) {
      case How::saved_at_offset: return saved_at(cfa + rule.offset, rule.number);
      case How::is_offset: return {cfa + rule.offset, Is::value};
      case How::in_register:
        if (static_cast<uint64_t>(rule.offset) < tracked_registers) return registers_[rule.offset];
        break;
      case How::saved_at_expression:
        if (const auto place = evaluate(rule.expression, cfa)) return saved_at(*place, rule.number);
        break;
      case How::is_expression:
        if (const auto value = evaluate(rule.expression, cfa)) return {*value, Is::value};
        break;
      case How::unchanged: return registers_[rule.number];
      case How::undefined: break;
    }
    return {0, Is::unknown};
  }

  // GCC's rules still name a slot after the epilogue has popped it. A sampled stack lacks that slot, but by then the
  // register holds the value.
  RegisterState saved_at(uint64_t place, uint8_t number) {
    if (place >= sp() || number == roles_.pc) return {place, Is::saved};
    const auto word = source_.read_word(Address{place});
    return word ? RegisterState{*word, Is::value} : registers_[number];
  }

  Outcome follow_frame_pointer() {
    const auto record = register_value(roles_.frame_pointer);
    if (!record) return failure();
    // By convention a chain ends in 0. With no chain, 0 is merely what the register holds.
    if (*record == 0 && came_by_frame_pointer_) return StackEnd::complete;
    if (*record % 8 != 0 || *record - sp() > largest_frame) return StackEnd::lost;
    const auto return_address = memory_word(*record + 8);
    if (!return_address) return failure();
    if (*return_address == 0 && !came_by_frame_pointer_) return StackEnd::lost;
    registers_[roles_.frame_pointer] = {*record, Is::saved};
    set(roles_.stack_pointer, *record + 16);
    arrive(*return_address, false, true);
    return std::nullopt;
  }

  // On x86-64, steps to the first of the top `words` of the stack that points just past a call.
  bool find_return_address(uint64_t words, bool only_indirect) {
    for (uint64_t i = 0, place = sp(); i < words; ++i, place += 8) {
      const auto word = source_.read_word(Address{place});
      if (!word) break;
      const auto code = source_.code_at(Address{*word - 1});
      if (!code || code->module == nullptr) continue;
      const CallKind call = x86_call_ending(code->module->bytes_at(*word - code->bias - 7, 7));
      if (call == CallKind::none || (only_indirect && call != CallKind::indirect)) continue;
      if (register_value(roles_.frame_pointer) == place - 8) registers_[roles_.frame_pointer].is = Is::saved;
      set(roles_.stack_pointer, place + 8);
      arrive(*word, false, false);
      return true;
    }
    return false;
  }

  void arrive(uint64_t caller_pc, bool interrupted, bool by_frame_pointer) {
    set(roles_.pc, is_arm() ? caller_pc & aarch64_address_mask : caller_pc);
    interrupted_ = interrupted;
    came_by_frame_pointer_ = by_frame_pointer;
  }

  std::optional<uint64_t> register_value(uint64_t number) override {
    if (number >= tracked_registers) return std::nullopt;
    RegisterState& state = registers_[number];
    if (state.is == Is::saved) {
      if (const auto word = memory_word(state.word)) state = {*word, Is::value};
    }
    return state.is == Is::value ? std::optional(state.word) : std::nullopt;
  }

  std::optional<uint64_t> memory_word(uint64_t address) override {
    const auto word = source_.read_word(Address{address});
    if (!word) read_failed_ = true;
    return word;
  }

  std::optional<uint64_t> evaluate(Expression expression, std::optional<uint64_t> initial) {
    return evaluate_expression({expression.start, expression.size}, *this, initial);
  }

  void set(size_t number, uint64_t value) { registers_[number] = {value, Is::value}; }
  // Between steps, these two always hold values.
  uint64_t pc() const { return registers_[roles_.pc].word; }
  uint64_t sp() const { return registers_[roles_.stack_pointer].word; }
  bool is_arm() const { return architecture_ == Architecture::aarch64; }
  StackEnd failure() const { return read_failed_ ? StackEnd::unreadable : StackEnd::lost; }

  UnwindSource& source_;
  Architecture architecture_;
  RegisterRoles roles_;
  std::array<RegisterState, tracked_registers> registers_;
  bool interrupted_ = true;  // this frame may be at any instruction, and not just at a call
  bool came_by_frame_pointer_ = false;
  bool read_failed_ = false;
};

}  // namespace

std::string_view to_string(StackEnd end) {
  constexpr std::string_view names[] = {"complete", "depth limit", "unreadable", "lost"};
  return names[static_cast<size_t>(end)];
}

StackEnd unwind(const DwarfRegisters& registers, UnwindSource& source, std::vector<StackFrame>& frames,
                size_t depth_limit, Architecture architecture) {
  return StackWalk(registers, source, architecture).run(frames, depth_limit);
}

}  // namespace tally::symbols
