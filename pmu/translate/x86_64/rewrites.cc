#include "pmu/translate/x86_64/rewrites.h"

#include <utility>

#include "pmu/translate/x86_64/operands.h"

namespace tally::pmu::translate {
namespace {

// Emits the code for one instruction, and notes what it spills.
class Rewriter {
 public:
  Rewriter(Assembler& out, const Instruction& instruction)
      : out_(out), instruction_(instruction), start_(out.offset()) {}

  const Spills& spills() const { return spills_; }

  // mov    %rsi, %gs:SPILL_ADDRESS
  // movabs $operand, %rsi
  // OP     (%rsi)
  // mov    %gs:SPILL_ADDRESS, %rsi
  void far_operand() {
    const Reg address = borrow(unused_register(instruction_));
    load_target(address);
    emit_with_base(out_, instruction_, address, true);
    give_back();
  }

  // For OP %gs:D(B,I,S):
  //   (spill rsi and rcx)
  //   mov B, %rsi
  //   mov %gs:PROGRAM_GS_BASE, %rcx
  //   lea (%rsi,%rcx), %rsi
  //   (restore rcx)
  //   OP  D(%rsi,I,S)
  //   (restore rsi)
  void gs_operand() {
    const Reg address = borrow(unused_register(instruction_));
    MemoryOperand operand = memory_operand(instruction_);
    operand.segment = MemoryOperand::flat;
    if (!instruction_.rip_relative && !operand.is_32_bit && !operand.base) {
      out_.load(address, slot(TALLY_PROGRAM_GS_BASE));
    } else {
      if (instruction_.rip_relative) {
        load_target(address);
      } else {
        // A 32-bit address wraps before the segment's base is added, so all of it is computed first.
        out_.load_address(address, operand.is_32_bit ? operand : at(*operand.base));
      }
      spill_rcx();
      out_.load(Reg::rcx, slot(TALLY_PROGRAM_GS_BASE));
      out_.load_address(address, {.base = address, .index = Reg::rcx});
      out_.load(Reg::rcx, slot(TALLY_SPILL_RCX));
    }
    emit_with_base(out_, instruction_, address, operand.is_32_bit);
    give_back();
  }

  // mov %gs:PROGRAM_GS_BASE, R
  void read_base() {
    out_.load_unsigned(*register_operand(instruction_), slot(TALLY_PROGRAM_GS_BASE),
                       has_wide_operands(instruction_) ? 8 : 4);
  }

  // wrgsbase faults on a base that is not canonical. Trying the value on fs has the same fault, and changes no flag.
  //   (spill rsi)
  //   rdfsbase %rsi; wrfsbase R; wrfsbase %rsi
  //   mov R, %gs:PROGRAM_GS_BASE
  //   (restore rsi)
  void write_base() {
    Reg base = *register_operand(instruction_);
    const Reg spare = borrow(base == Reg::rsi ? Reg::rdi : Reg::rsi);
    if (has_wide_operands(instruction_)) {
      out_.read_fs_base(spare);
      out_.write_fs_base(base);
      out_.write_fs_base(spare);
    } else {
      out_.move_low_32(spare, std::exchange(base, spare));
    }
    out_.store(slot(TALLY_PROGRAM_GS_BASE), base);
    give_back();
  }

 private:
  uint8_t here() const { return static_cast<uint8_t>(out_.offset() - start_); }

  Reg borrow(Reg reg) {
    out_.store(slot(TALLY_SPILL_ADDRESS), reg);
    spills_.address_from = here();
    return spills_.address = reg;
  }
  void give_back() { out_.load(spills_.address, slot(TALLY_SPILL_ADDRESS)); }
  void spill_rcx() {
    out_.store(slot(TALLY_SPILL_RCX), Reg::rcx);
    spills_.rcx_from = here();
  }
  void load_target(Reg to) {
    out_.move_address(to, instruction_.target());
    if (instruction_.has_prefix(0x67)) out_.move_low_32(to, to);
  }

  Assembler& out_;
  const Instruction& instruction_;
  uint32_t start_;
  Spills spills_;
};

}  // namespace

Spills emit_rewritten(Assembler& out, const Instruction& instruction) {
  Rewriter rewriter(out, instruction);
  switch (instruction.segment) {
    case SegmentUse::none: rewriter.far_operand(); break;
    case SegmentUse::operand: rewriter.gs_operand(); break;
    case SegmentUse::reads_base: rewriter.read_base(); break;
    case SegmentUse::writes_base: rewriter.write_base(); break;
  }
  return rewriter.spills();
}

}  // namespace tally::pmu::translate
