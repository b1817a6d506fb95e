#include "pmu/translate/x86_64/syscall_hook.h"

#include <cassert>
#include <utility>

#include "pmu/translate/x86_64/guest_registers.h"
#include "pmu/translate/x86_64/runtime.h"

extern "C" const uint8_t tally_runtime_hook_pointer[], tally_runtime_hook[], tally_runtime_hook_entered[],
    tally_runtime_hook_leaving[], tally_runtime_hook_stopped[], tally_runtime_hook_counted[], tally_runtime_hook_end[],
    tally_runtime_hook_abandoned[], tally_runtime_hook_calling[], tally_runtime_hook_call_end[];

namespace tally::pmu::translate {
namespace {

bool is_between(Address pc, const uint8_t* first, const uint8_t* end) {
  return AddressRange{runtime_address(first), runtime_address(end)}.contains(pc);
}

bool is_called_by_hook(Address pc) {
  return SyscallHook::handler_range.contains(pc) || is_between(pc, tally_runtime_hook_end, tally_runtime_hook_call_end);
}

}  // namespace

//    mov    %rax, %gs:SPILL_RAX
//    mov    %rcx, %gs:SPILL_RCX
//    lea    1f(%rip), %rcx
//    jmp    *HOOK
//    (padding)
// 1: syscall
//    movabs $next, %rcx
void emit_hooked_system_call(Assembler& out, const Instruction& call) {
  constexpr uint8_t jump_and_padding = 11;
  constexpr std::array<uint8_t, 7> point_past_them = {0x48, 0x8d, 0x0d, jump_and_padding};
  const uint32_t start = out.offset();
  out.store(slot(TALLY_SPILL_RAX), Reg::rax);
  out.store(slot(TALLY_SPILL_RCX), Reg::rcx);
  out.copy(point_past_them);
  assert(out.offset() + jump_and_padding == start + system_call_at);
  out.jump_through({.displacement = static_cast<int32_t>(runtime_address(tally_runtime_hook_pointer).value)});
  while (out.offset() < start + system_call_at) out.nop();
  out.syscall();
  out.move_address(Reg::rcx, call.next());
}

void SyscallHook::open(Address state) const {
  word(TALLY_HOOK_STATE) = state.value;
  word(TALLY_HOOK_MUST_STOP) = 0;
}

uint64_t SyscallHook::close() const {
  word(TALLY_HOOK_STATE) = 0;
  word(TALLY_HOOK_VERDICT) = TALLY_HOOK_DECLINED;
  return std::exchange(word(TALLY_HOOK_CALLS), 0);
}

bool SyscallHook::stop_after_handler(process::Task& task) const {
  const Address pc = task.registers().pc();
  if (!is_called_by_hook(pc) && !is_between(pc, tally_runtime_hook_entered, tally_runtime_hook_leaving)) return false;
  word(TALLY_HOOK_MUST_STOP) = 1;
  process::Registers& registers = task.change_registers();
  // The kernel must not restart a call that it has given up, nor the thread begin one.
  cancel_syscall(registers);
  if (is_between(pc, tally_runtime_hook_calling, tally_runtime_hook_called))
    registers.set_pc(runtime_address(tally_runtime_hook_calling));
  return true;
}

bool SyscallHook::pass_stop(process::Task& task) const {
  if (task.registers().pc() != runtime_address(tally_runtime_hook_stopped)) return false;
  word(TALLY_HOOK_MUST_STOP) = 0;
  cancel_syscall(task.change_registers());
  user_regs_struct& raw = task.change_registers().raw;
  const bool is_finished = word(TALLY_HOOK_VERDICT) == TALLY_HOOK_FINISHED;
  if (is_finished) ++word(TALLY_HOOK_CALLS);
  raw.rax = is_finished ? word(TALLY_HOOK_RAX) : TALLY_TRAP_SYSCALL;
  raw.r11 = is_finished ? TALLY_HOOK_FLAGS : word(TALLY_HOOK_R11);
  raw.rip = raw.rcx = word(TALLY_HOOK_SITE) + (is_finished ? process::syscall_instruction().size() : 0);
  return true;
}

bool SyscallHook::abandon_handler(process::Task& task) const {
  if (!handler_range.contains(task.registers().pc())) return false;
  task.change_registers().set_pc(runtime_address(tally_runtime_hook_abandoned));
  return true;
}

Address SyscallHook::outside(Address pc, const process::Registers& registers) const {
  if (pc == runtime_address(tally_runtime_hook)) return {registers.raw.rcx};
  if (!is_called_by_hook(pc) && !is_between(pc, tally_runtime_hook, tally_runtime_hook_end)) return pc;
  const bool is_over = is_between(pc, tally_runtime_hook_counted, tally_runtime_hook_end);
  return Address{word(TALLY_HOOK_SITE)} + (is_over ? process::syscall_instruction().size() : 0);
}

}  // namespace tally::pmu::translate
