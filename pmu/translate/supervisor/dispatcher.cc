#include "pmu/translate/supervisor/dispatcher.h"

#include <sys/syscall.h>

#include "core/process/syscall_result.h"

namespace tally::pmu::translate {

Position position_of(GuestThread& thread, Address pc) {
  pc = ModelArea(thread.area().data()).outside_routines(pc);
  // A thread that is logging an event belongs to the code that has called for that.
  if (is_in_event_routines(pc)) pc = {thread.area().word(TALLY_EVENT_RESUME)};
  return locate(thread.space().unit_with_arena_at(pc), thread.area(), pc);
}

void Dispatcher::enter(GuestThread& thread) {
  if (!thread.has_space()) return;
  probes_.report_syscall_exit(thread);
  if (thread.is_suspended()) {
    states_[thread].is_parked = true;
    thread.set_stands_still(true);
    return run_.interceptors.thread_held(thread);
  }
  const process::Registers registers = thread.task().registers();
  if (steps_itself(registers) && !std::exchange(thread.space().codegen().keeps_every_jump, true)) {
    cache_.retire_all(thread.space());
  }
  if (registers.syscall_number() >= 0 && process::awaits_restart(registers.result())) return restart_syscall(thread);

  auto [unit, node] = cache_.find(thread, registers.pc());
  if (unit == nullptr) return try_natively(thread);
  const Graph& graph = unit->graph();
  // In changeable code the guard must run first, so a probe that has been reported stops again, and is passed over
  // then.
  if (!unit->changeable() || !unit->has_probe(graph[node].source)) {
    if (graph[node].kind == NodeKind::probe && probes_.is_reported(thread, registers)) node = graph.next_in_block(node);
    probes_.note_passed(thread, registers);
  }
  run_from(thread, *unit, node);
}

// The kernel will move the pc back onto the system call instruction, so the thread must go in just after that.
void Dispatcher::restart_syscall(GuestThread& thread) {
  process::Task& task = thread.task();
  if (thread.shows_restarts()) {
    cache_.make_callable(thread);
    states_[thread].resumed = {.at = task.registers().pc(), .to_restart = true};
    task.interrupt();
    task.resume(process::Resume::to_syscall);
    return;
  }
  const process::Registers after = task.registers();
  process::Registers before = after;
  before.set_pc(after.pc() - process::syscall_instruction().size());
  const bool needs_unit = thread.space().unit_for(before.pc()) == nullptr;
  const auto [unit, block] = cache_.find(thread, before.pc());
  if (unit == nullptr) return try_natively(thread);
  // Mapping a unit has taken the thread past the point at which the kernel restarts a call. This takes it there again.
  if (needs_unit) task.interrupt();

  const bool is_same_call = static_cast<int64_t>(after.result()) != process::restart_with_saved_state;
  probes_.note_call_repeats(thread, before, is_same_call ? after.syscall_number() : SYS_restart_syscall);
  probes_.note_passed(thread, before);
  const NodeId id = unit->graph().body_of(block);
  const Node& body = unit->graph()[id];
  counters_.add_entry(thread, *unit, id, 1);
  prepare_restart(after, thread.area().data());
  throttle_.skip_next(thread);
  // The call will not pass through its template again, and so may not stop at its entry.
  note_call(thread, after, !timed_wait(thread).deadline());
  const uint32_t lead = unit->graph().lead_of_last(body);
  run_at(thread, *unit, body.cache + lead + completed_at(body.op(), body.last_size()).value(), lead != 0);
  states_[thread].resumed.restarted_call = after.syscall_number();
}

void Dispatcher::note_call(GuestThread& thread, const process::Registers& call, bool is_new) {
  InterruptedWait& wait = timed_wait(thread);
  if (is_new) wait.call_entered(call);
  const std::optional<uint64_t> deadline = wait.deadline();
  if (!deadline) return;
  run_.tracer.interrupt_at(thread.task(), *deadline);
  // The next such call must not be taken for this one.
  thread.space().watch_syscall(call.syscall_number());
}

void Dispatcher::unpark(GuestThread& thread) {
  if (!std::exchange(states_[thread].is_parked, false)) return;
  thread.set_stands_still(false);
  enter(thread);
}

void Dispatcher::run_from(GuestThread& thread, const Unit& unit, NodeId node) {
  if (unit.graph()[node].passes_flow()) counters_.add_entry(thread, unit, node);
  run_at(thread, unit, unit.graph()[node].cache);
}

void Dispatcher::run_body(GuestThread& thread, const Unit& unit, NodeId body, uint32_t cache_offset) {
  probes_.note_passed(thread, thread.task().registers());
  counters_.add_entry(thread, unit, body);
  clocks_.charge(thread, counts_from(unit.graph()[body], 0), 1);
  run_at(thread, unit, cache_offset);
}

void Dispatcher::run_at(GuestThread& thread, const Unit& unit, uint32_t cache_offset, bool past_lead) {
  process::Registers& registers = thread.task().change_registers();
  registers.set_pc(unit.arena().address_of(cache_offset));
  if (const ModelOptions& model = unit.codegen().model; model.any()) {
    const ModelArea area(thread.area().data());
    area.prepare(model.geometry, thread.area().range().begin);
    area.take_registers(registers, past_lead);
  }
  states_[thread].area_register.take(registers, thread.area().data(), thread.area().range().begin);
  thread.set_inside(true);
  thread.set_previous_instruction(std::nullopt);
  last_entered_ = &thread;
  throttle_.begin(thread);
  let_run(thread);
}

void Dispatcher::let_run(GuestThread& thread, process::Resume how) {
  process::Task& task = thread.task();
  const Address pc = task.registers().pc();
  states_[thread].resumed = {.at = pc, .stepping_itself = steps_itself(task.registers())};
  thread.area().word(TALLY_QUESTION) = 0;
  // Any other stop uses up an interrupt.
  if (how != process::Resume::step && thread.is_inside() && should_come_out(thread)) task.interrupt();
  if (!task.resume(how) && thread.is_inside()) take_out(thread, pc);
}

void Dispatcher::try_natively(GuestThread& thread) {
  cache_.make_callable(thread);
  states_[thread].resumed = {.at = thread.task().registers().pc(), .natively = true};
  thread.task().resume(process::Resume::step);
}

bool Dispatcher::leave(GuestThread& thread, const Position& position) {
  const Departure departure = depart(position, counters_.corrections(thread, *position.unit));
  process::Registers& registers = thread.task().change_registers();
  registers.set_pc(departure.pc);
  ModelArea(thread.area().data()).give_back_flags(registers);
  finish_instruction(departure.unfinished, departure.pc, registers);
  if (departure.past_probe) probes_.note_reported(thread, registers);
  clocks_.charge(thread, departure.not_run, -1, departure.clocks_charged);
  states_[thread].deadline_ahead.reset();
  const bool unit_lives = !cache_.must_come_out(thread);
  leave_between_blocks(thread);
  return unit_lives;
}

void Dispatcher::leave_between_blocks(GuestThread& thread) {
  ModelArea(thread.area().data()).give_back_registers(thread.task().change_registers());
  states_[thread].area_register.give_back(thread.task().change_registers(), thread.area().data());
  cache_.note_outside(thread);
}

void Dispatcher::take_out(GuestThread& thread, Address pc) {
  const Position position =
      position_of(thread, SyscallHook(thread.area().data()).outside(pc, thread.task().registers()));
  if (position.node != no_node) depart(position, counters_.corrections(thread, *position.unit));
  cache_.note_outside(thread, false);
}

void Dispatcher::interrupt(GuestThread& thread) {
  states_[thread].interrupt_asked = true;
  if (thread.is_inside()) thread.task().interrupt();
}

bool Dispatcher::should_come_out(const GuestThread& thread) {
  return states_[thread].interrupt_asked || thread.is_suspended() || cache_.must_come_out(thread);
}

void Dispatcher::inherit(const GuestThread& child, const GuestThread& parent) {
  const AreaRegister inherited = states_[parent].area_register;
  states_[child].area_register = inherited;
}

void Dispatcher::program_loaded(const GuestThread& thread) {
  states_[thread] = {.interrupt_asked = states_[thread].interrupt_asked};
}

void Dispatcher::forget(const GuestThread& thread) {
  if (last_entered_ == &thread) last_entered_ = nullptr;
  states_.erase(thread);
}

}  // namespace tally::pmu::translate
