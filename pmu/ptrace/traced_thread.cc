#include "pmu/ptrace/traced_thread.h"

#include "core/signals.h"
#include "pmu/probes/triggers.h"
#include "pmu/ptrace/handover.h"
#include "pmu/step/instruction.h"

namespace tally::pmu::ptrace {

process::Registers TracedThread::registers() {
  process::Registers view = traced.registers();
  if (const auto place = space->breakpoints.place_of(view.pc())) {
    view.set_pc(place->stage.pc);
    view.set_sp(view.sp() + place->stage.pushed);
  }
  if (at_syscall) view.set_pc(view.pc() - process::syscall_instruction().size());
  return view;
}

std::optional<Address> TracedThread::previous_instruction() {
  const auto place = space->breakpoints.place_of(traced.registers().pc());
  return place && place->stage.offset != 0 ? std::optional(place->site) : std::nullopt;
}

void TracedThread::add_probe(Address address) {
  if (takes_probes) space->breakpoints.insert(traced, address);
}

void TracedThread::remove_probe(Address address) {
  if (!space->hook || space->hook->function != address) space->breakpoints.remove(traced, address);
}

bool TracedThread::ask_for_inline_events(bool urgent) { return handover != nullptr && handover->ask(urgent); }

bool TracedThread::runs_on_to_own_signal() {
  const uint64_t pending = status_signals(traced.tid(), {"SigPnd"}) & ~traced.blocked_signals();
  if ((pending & (signal_bit(SIGTRAP) | signal_bit(probes::trigger_signal))) == 0) return false;
  traced.resume();
  return true;
}

void TracedThread::stand_clear() {
  delay.end(traced);
  throttle.end(traced);
  leave_slot();
}

bool TracedThread::needs_step() {
  if (std::exchange(stepped, false)) return false;
  // A step of our own leaves the same sign as the kernel's, and one over a system call would raise a stray SIGTRAP.
  return delay.active() || (watchpoints_trap_first && kernel_is_stepping(traced.registers()) &&
                            step::next_instruction(traced).special != step::Instruction::Special::system_call);
}

void TracedThread::interrupt_others() {
  for (const TracedThread* other : space->threads) {
    if (!other->traced.stopped() && !other->syscall) other->traced.interrupt();
  }
}

bool TracedThread::can_finish_slot() {
  // The kernel keeps the end of its own step to itself.
  if (kernel_is_stepping(traced.registers())) return false;
  // And the end of ours could not be told from the program's own trap.
  if (has_trap_flag(traced.registers())) return false;
  const auto place = space->breakpoints.place_of(traced.registers().pc());
  return place && !place->stage.completed && step::next_instruction(traced).special == step::Instruction::Special::none;
}

void TracedThread::leave_slot() {
  const auto place = space->breakpoints.place_of(traced.registers().pc());
  if (!place) return;
  const process::Registers view = registers();
  traced.change_registers() = view;
  if (!place->stage.completed && !resumption.has(view, Resumption::probed)) resumption.begun(view, Resumption::probed);
}

}  // namespace tally::pmu::ptrace
