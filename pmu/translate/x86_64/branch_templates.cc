#include "pmu/translate/x86_64/branch_templates.h"

#include <cassert>
#include <utility>

#include "pmu/tracing/region_markers.h"
#include "pmu/translate/x86_64/model_registers.h"
#include "pmu/translate/x86_64/operands.h"

namespace tally::pmu::translate {
namespace {

// (spill rcx and r11)
// mov OPERAND, %rcx
void emit_target_load(Assembler& out, const Instruction& branch, bool names_stamp_register) {
  out.spill_both();
  if (names_stamp_register) out.load(stamp_register, home_of(stamp_register));
  if (const std::optional<Reg> reg = register_operand(branch)) return out.move(Reg::rcx, *reg);
  MemoryOperand operand = memory_operand(branch);
  if (branch.rip_relative) {
    if (operand.segment == MemoryOperand::flat && !operand.is_32_bit) {
      return out.load_unsigned(Reg::rcx, branch.target(), sizeof(Address));
    }
    out.move_address(Reg::rcx, branch.target());
    operand.base = Reg::rcx;
    operand.displacement = 0;
  }
  if (operand.segment == MemoryOperand::gs) {
    operand.segment = MemoryOperand::flat;
    out.load_address(Reg::rcx, operand);
    out.load(Reg::r11, slot(TALLY_PROGRAM_GS_BASE));
    operand = {.base = Reg::rcx, .index = Reg::r11};
  }
  out.load(Reg::rcx, operand);
}

// With the target in rcx:
//   movzwl %cx, %r11d
//   jmp    *TABLE(,%r11,8)
void emit_lookup(Assembler& out, BranchKind branch) {
  out.move_low_16(Reg::r11, Reg::rcx);
  out.jump_through(table_entry(branch == BranchKind::call ? TALLY_CALL_TABLE : TALLY_JUMP_TABLE, Reg::r11));
}

}  // namespace

// jcc target        or, for those that have only a short form:     loop 1f
//                                                                  jmp  2f
//                                                               1: jmp  target
//                                                               2:
uint32_t emit_conditional_jump(Assembler& out, const Instruction& jump, bool patchable) {
  const uint8_t first = jump.code[jump.opcode_at];
  if (jump.op == Op::conditional_jump) {
    return out.open_jump_if(Condition((first == 0x0f ? jump.code[jump.opcode_at + 1] : first) & 0x0f), patchable);
  }
  const std::array<uint8_t, 3> over_next_jump = {0x67, first, 2};
  out.copy(Bytes(over_next_jump).subspan(jump.has_prefix(0x67) ? 0 : 1));
  const uint32_t not_taken = out.open_short(ShortBranch::always);
  const uint32_t field = out.open_jump(patchable);
  out.land(not_taken);
  return field;
}

// Direct:  push $return_address        Indirect:  (load the target into rcx)
//                                                 push   $return_address
//                                                 movzwl %cx, %r11d
// If it scrubs, the push is followed by: pop %gs:RETURN_ADDRESS
void emit_call_preparation(Assembler& out, const Instruction& call, bool scrubs, bool names_stamp_register) {
  if (call.op == Op::indirect_call) emit_target_load(out, call, names_stamp_register);
  out.push_address(call.next());
  if (scrubs) out.pop(slot(TALLY_RETURN_ADDRESS));
  if (call.op == Op::indirect_call) out.move_low_16(Reg::r11, Reg::rcx);
}

uint32_t emit_direct_call(Assembler& out, bool paired, bool patchable) {
  return paired ? out.open_call(patchable) : out.open_jump(patchable);
}

// call *CALL_TABLE(,%r11,8)
void emit_indirect_call(Assembler& out, bool paired) {
  const MemoryOperand entry = table_entry(TALLY_CALL_TABLE, Reg::r11);
  paired ? out.call_through(entry) : out.jump_through(entry);
}

// After a call, it drops the cache's return address, which only the predictor needs.
// Call:  lea  8(%rsp), %rsp                         Return:  push $target          if it scrubs
//        push %gs:RETURN_ADDRESS    if it scrubs             lea  8(%rsp), %rsp    likewise
void emit_after_pairing(Assembler& out, BranchKind branch, Address target, bool scrubs) {
  const bool calls = branch == BranchKind::call;
  if (scrubs && !calls) out.push_address(target);
  if (scrubs || calls) out.add_without_flags(Reg::rsp, 8);
  if (scrubs && calls) out.push(slot(TALLY_RETURN_ADDRESS));
}

void emit_indirect_jump(Assembler& out, const Instruction& jump, bool names_stamp_register) {
  emit_target_load(out, jump, names_stamp_register);
  emit_lookup(out, BranchKind::jump);
}

// Paired:  mov %rcx, %gs:SPILL_RCX        Unpaired, it is an indirect jump:  (spill rcx and r11)
//          pop %rcx                                                          pop %rcx
//          jmp paired_return                                                 (look it up)
void emit_return(Assembler& out, const Routines& routines, const Instruction& instruction, bool paired) {
  const bool has_operand = instruction.code[instruction.opcode_at] == 0xc2;
  const int32_t extra_bytes = has_operand ? load<uint16_t>(&instruction.code[instruction.opcode_at + 1]) : 0;
  out.store(slot(TALLY_SPILL_RCX), Reg::rcx);
  if (paired && extra_bytes == 0) {
    out.pop(Reg::rcx);
    return out.jump(routines.paired_return);
  }
  out.store(slot(TALLY_SPILL_R11), Reg::r11);
  out.pop(Reg::rcx);
  if (extra_bytes != 0) out.add_without_flags(Reg::rsp, extra_bytes);
  emit_lookup(out, BranchKind::jump);
}

void emit_far_exit(Assembler& out, Address target, BranchKind branch) {
  out.spill_both();
  out.move_address(Reg::rcx, target);
  emit_lookup(out, branch);
}

//        jmp    search            on AMD only, to be within reach of `loop`
// enter: movabs $~target, %r11
//        (unless r11 is the complement of rcx, go to the search in runtime.S)
uint32_t emit_target_check(Assembler& out, const Routines& routines, Address target, BranchKind branch) {
  uint32_t on_mismatch = routines.mismatch(branch);
  if (loop_is_fast()) out.jump(std::exchange(on_mismatch, out.offset()));
  const uint32_t entry = out.offset();
  out.move_address(Reg::r11, target, Relocation::complement);
  emit_unless_equal(out, on_mismatch);
  return entry;
}

// A watched call is made under the number of Tally's trap, so that it stops even if another seccomp filter denies it.
// The supervisor puts the true number back, and the kernel then runs the filters again.
//   mov    %rax, %gs:SPILL_RAX
//   mov    %rcx, %gs:SPILL_RCX
//   movzbl %al, %ecx
//   movzbl %gs:WATCHED_SYSCALLS(%rcx), %ecx
//   jrcxz  1f
//   mov    $TRAP_SYSCALL, %eax
// 1: syscall
//   movabs $next, %rcx          the instruction leaves its own end there
void emit_system_call(Assembler& out, const Instruction& call) {
  const uint32_t start = out.offset();
  out.store(slot(TALLY_SPILL_RAX), Reg::rax);
  out.store(slot(TALLY_SPILL_RCX), Reg::rcx);
  out.move_low_8(Reg::rcx, Reg::rax);
  out.load_unsigned(Reg::rcx, {.base = Reg::rcx, .displacement = TALLY_WATCHED_SYSCALLS, .segment = MemoryOperand::gs},
                    1);
  const uint32_t unwatched = out.open_short(ShortBranch::if_rcx_zero);
  out.move_constant_32(Reg::rax, TALLY_TRAP_SYSCALL);
  out.land(unwatched);
  assert(out.offset() - start == system_call_at);
  out.syscall();
  out.move_address(Reg::rcx, call.next());
}

void emit_legacy_system_call(Assembler& out, const Routines& routines, const Instruction& call, uint32_t node) {
  emit_trap(out, node, routines.trap);
  out.copy(call.code);
}

// Libraries make other tools' requests as often as they allocate, so those must not stop.
//    (spill rcx)
//    movzwl 2(%rax), %ecx
//    lea    -TOOL(%rcx), %rcx
//    jrcxz  1f
//    (restore); jmp 2f
// 1: (restore); (stop)
// 2:
void emit_client_request(Assembler& out, const Routines& routines, uint32_t node) {
  out.store(slot(TALLY_SPILL_RCX), Reg::rcx);
  out.load_unsigned(Reg::rcx, at(Reg::rax, sizeof callgrind_tool), sizeof callgrind_tool);
  out.add_without_flags(Reg::rcx, -int32_t{callgrind_tool});
  const uint32_t is_ours = out.open_short(ShortBranch::if_rcx_zero);
  out.load(Reg::rcx, slot(TALLY_SPILL_RCX));
  const uint32_t done = out.open_short(ShortBranch::always);
  out.land(is_ours);
  out.load(Reg::rcx, slot(TALLY_SPILL_RCX));
  emit_trap(out, node, routines.trap);
  out.land(done);
}

// Any transaction may abort at once, and a later abort would take back our counts.
//   mov $0, %eax
void emit_aborted_transaction(Assembler& out) { out.move_constant_32(Reg::rax, 0); }

// If popf sets the trap flag, the CPU traps after the instruction that follows it. That must not be one of the
// program's, since the supervisor could not tell afterwards which had run.
//   popf; nop; nop
void emit_flags_load(Assembler& out, const Instruction& instruction) {
  out.copy(instruction.code);
  out.nop();
  out.nop();
}

}  // namespace tally::pmu::translate
