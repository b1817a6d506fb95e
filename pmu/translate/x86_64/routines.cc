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

// a + ~b + 1 is a - b. `loop` subtracts one more before it tests.
void emit_difference(Assembler& out) {
  out.load_address(Reg::rcx, {.base = Reg::rcx, .index = Reg::r11, .displacement = loop_is_fast() ? 2 : 1});
}

// On AMD:  lea 2(%rcx,%r11), %rcx        On Intel:  lea   1(%rcx,%r11), %rcx
//          loop target                              jrcxz 1f
//                                                   jmp   target
//                                                1:
void emit_unless_equal(Assembler& out, uint32_t target) {
  emit_difference(out);
  if (loop_is_fast() && out.short_branch_back(ShortBranch::loop, target)) return;
  const uint32_t differs = loop_is_fast() ? out.open_short(ShortBranch::loop) : 0;
  const uint32_t equal = out.open_short(loop_is_fast() ? ShortBranch::always : ShortBranch::if_rcx_zero);
  if (differs != 0) out.land(differs);
  out.jump(target);
  out.land(equal);
}

}  // namespace tally::pmu::translate
