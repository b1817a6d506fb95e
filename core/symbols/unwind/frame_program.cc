// The instructions of call frame information: DWARF 5, section 6.4.2.
#include <dwarf.h>

#include <array>

#include "core/error.h"
#include "core/symbols/unwind/call_frames.h"

namespace tally::symbols {
namespace {

constexpr size_t remembered_rows_limit = 64;

class FrameProgram {
 public:
  FrameProgram(const FrameEntry& entry, Vaddr target) : entry_(entry), target_(target), location_(entry.start) {}

  UnwindRule compile() {
    run(entry_.initial_instructions);
    initial_ = row_;
    run(entry_.instructions);
    if (entry_.return_column >= tracked_registers ||
        (row_.cfa_expression.size == 0 && row_.cfa_register >= tracked_registers)) {
      throw Error("the call frame information relies on a register that is not recorded");
    }
    if (row_.registers[entry_.return_column].how == How::undefined) return {UnwindRule::Kind::outermost};
    UnwindRule rule{.signal_frame = entry_.signal_frame,
                    .return_column = static_cast<uint8_t>(entry_.return_column),
                    .cfa_register = static_cast<uint8_t>(row_.cfa_register),
                    .cfa_offset = row_.cfa_offset,
                    .cfa_expression = row_.cfa_expression};
    for (const RegisterRule& change : row_.registers) {
      if (change.how != How::unchanged) rule.registers.push_back(change);
    }
    return rule;
  }

 private:
  using How = RegisterRule::How;

  struct Row {
    uint64_t cfa_register = tracked_registers;
    int64_t cfa_offset = 0;
    Expression cfa_expression;
    std::array<RegisterRule, tracked_registers> registers;
  };

  void run(Bytes instructions) {
    Cursor code(instructions, "a call frame program");
    while (!code.at_end() && location_ <= target_) {
      const auto opcode = code.read<uint8_t>();
      const uint8_t operand = opcode & 0x3f;
      switch (opcode & 0xc0) {
        case DW_CFA_advance_loc: advance(operand); break;
        case DW_CFA_offset: set(operand, How::saved_at_offset, scaled(code.read_uleb128())); break;
        case DW_CFA_restore: restore(operand); break;
        default:
          if (!run_control(opcode, code) && !run_cfa_rule(opcode, code)) run_register_rule(opcode, code);
      }
    }
  }

  bool run_control(uint8_t opcode, Cursor& code) {
    switch (opcode) {
      case DW_CFA_nop:
      case DW_CFA_AARCH64_negate_ra_state: break;  // the unwinder strips every return address of its signature
      case DW_CFA_GNU_args_size: code.read_uleb128(); break;
      case DW_CFA_advance_loc1: advance(code.read<uint8_t>()); break;
      case DW_CFA_advance_loc2: advance(code.read<uint16_t>()); break;
      case DW_CFA_advance_loc4: advance(code.read<uint32_t>()); break;
      case DW_CFA_set_loc:
        if (entry_.address_encoding != DW_EH_PE_absptr) return false;
        location_ = code.read<uint64_t>();
        break;
      case DW_CFA_remember_state:
        if (remembered_.size() == remembered_rows_limit) throw Error("a call frame program nests too deeply");
        remembered_.push_back(row_);
        break;
      case DW_CFA_restore_state:
        if (remembered_.empty()) throw Error("a call frame program restores a state that it did not save");
        row_ = remembered_.back();
        remembered_.pop_back();
        break;
      default: return false;
    }
    return true;
  }

  bool run_cfa_rule(uint8_t opcode, Cursor& code) {
    if (opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_sf || opcode == DW_CFA_def_cfa_register) {
      row_.cfa_register = code.read_uleb128();
      row_.cfa_expression = {};
    }
    switch (opcode) {
      case DW_CFA_def_cfa_register: break;
      case DW_CFA_def_cfa:
      case DW_CFA_def_cfa_offset: row_.cfa_offset = static_cast<int64_t>(code.read_uleb128()); break;
      case DW_CFA_def_cfa_sf:
      case DW_CFA_def_cfa_offset_sf: row_.cfa_offset = scaled(code.read_sleb128()); break;
      case DW_CFA_def_cfa_expression: row_.cfa_expression = read_expression(code); break;
      default: return false;
    }
    return true;
  }

  void run_register_rule(uint8_t opcode, Cursor& code) {
    const uint64_t number = code.read_uleb128();
    switch (opcode) {
      case DW_CFA_restore_extended: return restore(number);
      case DW_CFA_undefined: return set(number, How::undefined);
      case DW_CFA_same_value: return set(number, How::unchanged);
      case DW_CFA_register: return set(number, How::in_register, static_cast<int64_t>(code.read_uleb128()));
      case DW_CFA_offset_extended: return set(number, How::saved_at_offset, scaled(code.read_uleb128()));
      case DW_CFA_offset_extended_sf: return set(number, How::saved_at_offset, scaled(code.read_sleb128()));
      case DW_CFA_GNU_negative_offset_extended: return set(number, How::saved_at_offset, scaled(-code.read_uleb128()));
      case DW_CFA_val_offset: return set(number, How::is_offset, scaled(code.read_uleb128()));
      case DW_CFA_val_offset_sf: return set(number, How::is_offset, scaled(code.read_sleb128()));
      case DW_CFA_expression: return set(number, How::saved_at_expression, 0, read_expression(code));
      case DW_CFA_val_expression: return set(number, How::is_expression, 0, read_expression(code));
      default: throw Error(fmt::format("a call frame program has the unknown instruction {:#x}", opcode));
    }
  }

  static Expression read_expression(Cursor& code) {
    const Bytes bytes = code.take(code.read_uleb128());
    return {bytes.data(), bytes.size()};
  }

  int64_t scaled(uint64_t factored) const { return static_cast<int64_t>(factored * entry_.data_alignment); }
  void advance(uint64_t delta) { location_ += delta * entry_.code_alignment; }

  // Vector registers have rules too, and no bearing on the stack.
  void set(uint64_t number, How how, int64_t offset = 0, Expression expression = {}) {
    if (number < tracked_registers) row_.registers[number] = {static_cast<uint8_t>(number), how, offset, expression};
  }
  void restore(uint64_t number) {
    if (number < tracked_registers) row_.registers[number] = initial_.registers[number];
  }

  const FrameEntry& entry_;
  Vaddr target_;
  Vaddr location_;
  Row row_;
  Row initial_;
  std::vector<Row> remembered_;
};

}  // namespace

UnwindRule compile_rule(const FrameEntry& entry, Vaddr address) { return FrameProgram(entry, address).compile(); }

}  // namespace tally::symbols
