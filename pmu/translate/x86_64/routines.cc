#include "pmu/translate/x86_64/routines.h"

#include "core/files.h"

namespace tally::pmu::translate {
namespace {

//         (spill rcx and r11)
//         ANSWER = 0; QUESTION = the arena; r11 = the number of spins
// spin:   if LISTENING == 0 goto give_up
//         if ANSWER != 0: (restore) jmp *ANSWER
//         pause; if --r11 != 0 goto spin
// give_up: (restore)
void emit_ask(Assembler& out) {
  out.spill_both();
  out.store_zero(slot(TALLY_ANSWER));
  out.load_own_address(Reg::rcx, 0);
  out.store(slot(TALLY_QUESTION), Reg::rcx);
  out.move_constant_32(Reg::r11, TALLY_MOST_SPINS);

  const uint32_t spin = out.offset();
  out.load(Reg::rcx, slot(TALLY_LISTENING));
  const uint32_t unheard = out.open_short(ShortBranch::if_rcx_zero);
  out.load(Reg::rcx, slot(TALLY_ANSWER));
  const uint32_t unanswered = out.open_short(ShortBranch::if_rcx_zero);
  out.restore_both();
  out.jump_through(slot(TALLY_ANSWER));
  out.land(unanswered);
  out.add_without_flags(Reg::r11, -1);
  out.pause();
  out.move(Reg::rcx, Reg::r11);
  const uint32_t tired = out.open_short(ShortBranch::if_rcx_zero);
  out.jump(spin);
  out.land(unheard);
  out.land(tired);
  out.restore_both();
}

// With rcx spilled and the return address popped into it, returns to its translation. The CPU predicts a return from
// its own stack of calls, so one copy serves all, and stays in the instruction cache.
//           mov    %r11, %gs:SPILL_R11
//           movzwl %cx, %r11d
//           push   %gs:RETURN_TABLE+8(,%r11,8)
//           mov    %gs:RETURN_TABLE(,%r11,8), %r11
//           (unless r11 is the complement of rcx, go to the search in runtime.S)
//           (restore)
//           ret
// unpaired: jmp    *JUMP_TABLE(,%r11,8)
void emit_paired_return(Assembler& out, Routines& routines) {
  constexpr uint32_t cache_line = 64;
  while (out.offset() % cache_line != 0) out.nop();
  routines.paired_return = out.offset();
  out.store(slot(TALLY_SPILL_R11), Reg::r11);
  out.move_low_16(Reg::r11, Reg::rcx);
  routines.return_writes = out.offset();
  out.push(table_entry(TALLY_RETURN_TABLE + 8, Reg::r11, MemoryOperand::gs));
  out.load(Reg::r11, table_entry(TALLY_RETURN_TABLE, Reg::r11, MemoryOperand::gs));
  emit_unless_equal(out, routines.mismatch(BranchKind::function_return));
  out.restore_both();
  out.ret();
  routines.unpaired_return = out.offset();
  out.jump_through(table_entry(TALLY_JUMP_TABLE, Reg::r11));
}

}  // namespace

Routines emit_routines(Assembler& out) {
  Routines routines;
  routines.ask = out.offset();
  emit_ask(out);

  // The supervisor puts back the three registers that a system call overwrites.
  routines.trap = out.offset();
  out.store(slot(TALLY_SPILL_RAX), Reg::rax);
  out.spill_both();
  out.move_constant_32(Reg::rax, TALLY_TRAP_SYSCALL);
  out.syscall();
  routines.trapped = out.offset();
  out.undefined_instruction();

  const std::array<const uint8_t*, 3> searches = {tally_runtime_jump_mismatch, tally_runtime_call_mismatch,
                                                  tally_runtime_return_mismatch};
  for (size_t branch = 0; branch < searches.size(); ++branch) {
    routines.mismatches[branch] = out.offset();
    out.jump_through_literal(runtime_address(searches[branch]).value);
  }
  emit_paired_return(out, routines);
  routines.end = out.offset();
  return routines;
}

// movl $node, %gs:TRAP_NODE
// jmp  routine
void emit_trap(Assembler& out, uint32_t node, uint32_t routine) {
  out.store_32(slot(TALLY_TRAP_NODE), node);
  out.jump(routine);
}

bool loop_is_fast() {
  static const bool for_amd =
      environment_value("TALLY_TRANSLATE_FOR").value_or(__builtin_cpu_is("amd") != 0 ? "amd" : "intel") == "amd";
  return for_amd;
}

// On AMD:  lea 2(%rcx,%r11), %rcx        On Intel:  lea   1(%rcx,%r11), %rcx
//          loop target                              jrcxz 1f
//                                                   jmp   target
//                                                1:
void emit_unless_equal(Assembler& out, uint32_t target) {
  // a + ~b + 1 is a - b. `loop` subtracts one more before it tests.
  out.load_address(Reg::rcx, {.base = Reg::rcx, .index = Reg::r11, .displacement = loop_is_fast() ? 2 : 1});
  if (loop_is_fast() && out.short_branch_back(ShortBranch::loop, target)) return;
  const uint32_t differs = loop_is_fast() ? out.open_short(ShortBranch::loop) : 0;
  const uint32_t equal = out.open_short(loop_is_fast() ? ShortBranch::always : ShortBranch::if_rcx_zero);
  if (differs != 0) out.land(differs);
  out.jump(target);
  out.land(equal);
}

}  // namespace tally::pmu::translate
