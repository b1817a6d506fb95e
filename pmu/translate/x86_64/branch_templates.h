// The code that stands for an instruction that ends a block.
//
// A template saves every register that it borrows before it changes any, and before anything in it can fault.
// rollback.cc depends on that, and on the sizes that are given here.
#pragma once

#include "pmu/translate/x86_64/decoder.h"
#include "pmu/translate/x86_64/routines.h"

namespace tally::pmu::translate {

// Where one of these returns a number, that is the field of an open branch (see Assembler).

uint32_t emit_conditional_jump(Assembler& out, const Instruction& jump, bool patchable);
// Of that, for an Op::conditional_jump that is not patchable.
inline constexpr uint32_t conditional_jump_size = 6;

// A call is what comes before the transfer of control, and then that transfer. The program's own return address goes on
// the stack. A `paired` call then makes a real call, so that the CPU predicts the return; any other jumps.
// If it `scrubs`, the real call uses the same slot, and the landing then puts the program's address there.
// `names_stamp_register` says that an indirect branch's operand needs the program's value of that register, which the
// model of caches has taken (see model_registers.h).
void emit_call_preparation(Assembler& out, const Instruction& call, bool scrubs, bool names_stamp_register);
uint32_t emit_direct_call(Assembler& out, bool paired, bool patchable);
void emit_indirect_call(Assembler& out, bool paired);
constexpr uint32_t call_transfer_size(Op op) { return op == Op::call ? 5 : 8; }
// From the push of an indirect call's return address to the end of its template, at most.
inline constexpr uint32_t indirect_call_tail_size = 12;
// Where a paired call or return arrives. With `scrubs`, no address in the cache is left on the stack.
void emit_after_pairing(Assembler& out, BranchKind branch, Address target, bool scrubs);

void emit_indirect_jump(Assembler& out, const Instruction& jump, bool names_stamp_register);
void emit_return(Assembler& out, const Routines& routines, const Instruction& instruction, bool paired);
// A direct branch to code that another unit translates.
void emit_far_exit(Assembler& out, Address target, BranchKind branch);
// Where an indirect branch arrives, to see whether it was meant for `target`. Returns the offset at which to enter.
// It leaves the borrowed registers spilled, for emit_restore() or emit_arrival_record() to put back.
uint32_t emit_target_check(Assembler& out, const Routines& routines, Address target, BranchKind branch);
inline void emit_restore(Assembler& out) { out.restore_both(); }

void emit_system_call(Assembler& out, const Instruction& call);
// The offset of the real instruction in that template.
inline constexpr uint32_t system_call_at = 36;
// It stops first, and the real instruction follows at trap_size.
void emit_legacy_system_call(Assembler& out, const Routines& routines, const Instruction& call, uint32_t node);
// The last instruction of a Valgrind client request. It stops if the request is Callgrind's, and otherwise goes on.
void emit_client_request(Assembler& out, const Routines& routines, uint32_t node);
// xbegin. The caller goes on at its target.
void emit_aborted_transaction(Assembler& out);
void emit_flags_load(Assembler& out, const Instruction& instruction);
// For a jump whose target comes next, where a thread that single-steps itself must have something to step.
inline void emit_placeholder(Assembler& out) { out.nop(); }

// For the templates that have one: the offset at which the instruction has had its effect, and the thread can be taken
// out with nothing left to do but finish_instruction().
constexpr std::optional<uint32_t> completed_at(Op op, uint32_t length) {
  if (op == Op::system_call) return system_call_at + 2;
  if (op == Op::legacy_system_call) return trap_size + length;
  return op == Op::loads_flags ? std::optional(length + 1) : std::nullopt;
}

}  // namespace tally::pmu::translate
