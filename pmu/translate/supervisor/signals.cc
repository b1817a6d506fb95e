#include "pmu/translate/supervisor/signals.h"

#include <algorithm>

#include "core/process/syscall_result.h"
#include "core/signals.h"
#include "pmu/tracing/namespace_init.h"
#include "pmu/tracing/trap_action.h"
#include "pmu/translate/supervisor/model_stops.h"
#include "pmu/translate/supervisor/refusal.h"

namespace tally::pmu::translate {
namespace {

// The kernel would kill the program if one of these were raised while we had it blocked.
constexpr uint64_t fault_signals = signal_bit(SIGSEGV) | signal_bit(SIGBUS) | signal_bit(SIGILL) | signal_bit(SIGFPE);

bool is_fault(const siginfo_t& info) { return info.si_code > 0 && (fault_signals & signal_bit(info.si_signo)) != 0; }

// A step over a system call is reported as a breakpoint.
bool ends_step(const siginfo_t& info) {
  return info.si_signo == SIGTRAP && (info.si_code == TRAP_TRACE || info.si_code == TRAP_BRKPT);
}

siginfo_t step_trap_at(Address pc) {
  siginfo_t info{};
  info.si_signo = SIGTRAP;
  info.si_code = TRAP_TRACE;
  info.si_addr = reinterpret_cast<void*>(pc.value);
  return info;
}

}  // namespace

void Signals::on_signal(GuestThread& thread) {
  process::Task& task = thread.task();
  State& state = states_[thread];
  HeldSignal signal{task.signal_info()};
  const bool was_stepped = state.mask_before_steps || state.alignment_check_is_off;
  restore_alignment_check(thread);
  const Dispatcher::Resumed resumed = dispatcher_.last_resumed(thread);
  dispatcher_.last_resumed(thread).natively = false;
  if (resumed.natively && !resumed.for_tracer && ends_step(signal.info))
    throw refuse_instruction(task, resumed.at, Op::undecodable);
  if (state.in_place && ends_step(signal.info)) return end_step_in_place(thread, resumed.stepping_itself);
  const bool is_own_step = thread.is_inside() && signal.info.si_signo == SIGTRAP && signal.info.si_code == TRAP_TRACE;
  if (is_own_step || (was_stepped && ends_step(signal.info))) return on_step(thread, signal.info);

  const auto sent =
      std::ranges::find(state.sent, signal.info.si_signo, [](const auto& ours) { return ours.info.si_signo; });
  const bool is_ours = sent != state.sent.end() && signal.info.si_code <= 0;
  if (is_ours) {
    signal = *sent;
    state.sent.erase(sent);
  } else if (!thread.is_traced()) {
    throttle_.note_signal(thread, signal.info);
  }
  if (!thread.is_traced()) dispatcher_.timed_wait(thread).hide_wakeup(task);
  if (!thread.is_inside()) {
    if (std::exchange(state.in_place, std::nullopt)) end_steps(thread);
    return offer(thread, signal);
  }

  if (!is_ours && signal.info.si_code > 0) {
    if (is_fault(signal.info) && SyscallHook(thread.area().data()).abandon_handler(task))
      return dispatcher_.let_run(thread);
    const Position position = position_of(thread);
    signal.names_pc = reinterpret_cast<uint64_t>(signal.info.si_addr) == task.registers().pc().value;
    if (!is_fault(signal.info)) {
      signal.previous_instruction = instruction_before(position);
    } else if (absorb_fault(thread, position, signal.info)) {
      return;
    }
  }
  state.held.push_back(signal);
  settle(thread);
}

// The CPU has trapped after one instruction in the cache, because we asked it to, or the program did, or both.
void Signals::on_step(GuestThread& thread, const siginfo_t& info) {
  State& state = states_[thread];
  const Dispatcher::Resumed resumed = dispatcher_.last_resumed(thread);
  if (resumed.stepping_itself && starts_instruction(position_of(thread, resumed.at))) {
    state.held.push_back({.info = info, .names_pc = true});
  }
  // If it has only now begun to step itself, its code must be translated anew for that, which entering does.
  const bool needs_other_code = steps_itself(thread.task().registers()) && !thread.space().codegen().keeps_every_jump;
  if (state.mask_before_steps || !state.held.empty() || needs_other_code) return settle(thread);
  dispatcher_.let_run(thread);
}

// Returns true if the fault is in Tally's own code, and has been dealt with. Otherwise it is the program's, and the
// thread is put back to the start of the instruction that faulted.
bool Signals::absorb_fault(GuestThread& thread, Position position, const siginfo_t& info) {
  process::Task& task = thread.task();
  if (event_logs_.absorb_fault(thread)) {
    is_stepping(thread) ? settle(thread) : dispatcher_.let_run(thread);
    return true;
  }
  if (!position.is_in_body() && is_alignment_fault(info, task.registers())) {
    set_alignment_check(task.change_registers(), false);
    states_[thread].alignment_check_is_off = true;
    dispatcher_.let_run(thread, process::Resume::step);
    return true;
  }
  const Address address{reinterpret_cast<uint64_t>(info.si_addr)};
  if (info.si_signo == SIGSEGV && info.si_code == SEGV_PKUERR &&
      thread.space().overlaps_own_memory({address, address + 1})) {
    throw refuse(task, "denies itself the memory that has protection key 0");
  }
  // The kernel raises SIGSEGV when it cannot write or read a signal frame. That arrives just after we have resumed the
  // thread, which has run nothing since, so there is nothing to undo.
  if (info.si_code == SI_KERNEL && !position.is_in_body() && !is_stepping(thread) &&
      task.registers().pc() == dispatcher_.last_resumed(thread).at) {
    return false;
  }
  if (position.is_in(NodeKind::smc_guard) && !position.trapping && position.offset != 0) {
    pass_unreadable_guard(thread, position);
    return true;
  }
  if (const std::optional<Address> next = way_past_unwritable_stack(position)) {
    task.change_registers().set_pc(*next);
    is_stepping(thread) ? settle(thread) : dispatcher_.let_run(thread);
    return true;
  }
  if (roll_back(position, thread.area(), task.change_registers())) return false;
  throw refuse(task, fmt::format("has unreadable code or an unwritable stack at {}", hex(address)));
}

// The block's bytes are gone, as when their file is cut short, or may be run but not read, as under a protection key.
// The supervisor compares them in the guard's place.
void Signals::pass_unreadable_guard(GuestThread& thread, const Position& position) {
  Unit& unit = *position.unit;
  const Graph& graph = unit.graph();
  std::vector<uint8_t> code(graph.source_end_of(position.node) - position->source);
  code.resize(thread.task().memory().read(unit.address_of(position->source), code));
  const bool is_unchanged = unit.guards().was_made_from(position.node, code);
  if (!is_unchanged) unit.invalidate(position.node);

  thread.task().change_registers().set_pc(unit.arena().address_of(
      is_unchanged ? graph[graph.next_in_block(position.node)].cache : unit.guards().on_change(position.node)));
  is_stepping(thread) ? settle(thread) : dispatcher_.let_run(thread);
}

void Signals::restore_alignment_check(GuestThread& thread) {
  if (std::exchange(states_[thread].alignment_check_is_off, false))
    set_alignment_check(thread.task().change_registers(), true);
}

void Signals::on_interrupt(GuestThread& thread) {
  process::Task& task = thread.task();
  State& state = states_[thread];
  if (const auto before = std::exchange(state.at_delivery, std::nullopt)) return after_delivery(thread, *before);
  // The report of a step may be pending behind this stop, and must be seen as what it is.
  const Dispatcher::Resumed resumed = dispatcher_.last_resumed(thread);
  const bool has_stepped_itself = thread.is_inside() && (resumed.stepping_itself || steps_itself(task.registers())) &&
                                  (status_signals(task.tid(), {"SigPnd"}) & signal_bit(SIGTRAP)) != 0;
  if (state.mask_before_steps || state.alignment_check_is_off || resumed.natively || has_stepped_itself) {
    task.resume(process::Resume::step);
  } else if (!thread.is_inside()) {
    task.resume(process::Resume::to_syscall);
  } else if ((!thread.is_traced() && dispatcher_.timed_wait(thread).hide_wakeup(task)) ||
             dispatcher_.should_come_out(thread)) {
    settle(thread);
  } else {
    dispatcher_.let_run(thread);
  }
}

// Takes one step towards a boundary or, once there, does what the thread was stopped for.
void Signals::settle(GuestThread& thread) {
  process::Task& task = thread.task();
  State& state = states_[thread];
  const SyscallHook hook(thread.area().data());
  if (event_logs_.stop_after_logging(thread) || hook.stop_after_handler(task)) {
    hold_signals(thread);
    task.resume();
    return;
  }
  Position position = position_of(thread);
  if (is_before_system_call(position) && !hook.has_begun_call())
    roll_back(position, thread.area(), task.change_registers());
  // A handler may move the work to another thread, as Go's does, where it would meet a probe that it has just passed.
  const bool can_wait = !state.held.empty() && !state.held.back().is_reported && !is_fault(state.held.back().info) &&
                        !ends_step(state.held.back().info);
  if (!is_boundary(position) || (can_wait && owes_instruction(position))) {
    if (position.unit == nullptr) cache_.note_searching(thread);
    return step(thread);
  }
  dispatcher_.leave(thread, position);
  repair_trap_action(thread);
  if (state.held.empty()) {
    end_steps(thread);
    if (!dispatcher_.take_interrupt(thread)) return dispatcher_.enter(thread);
    for (Instrument* instrument : run_.instruments) instrument->interrupted(thread);
    return run_.report({ThreadEvent::interrupted, &thread});
  }
  HeldSignal newest = state.held.back();
  state.held.pop_back();
  end_steps(thread);
  if (std::exchange(newest.names_pc, false)) newest.info.si_addr = reinterpret_cast<void*>(task.registers().pc().value);
  offer(thread, newest);
}

// Other signals wait meanwhile. SIGTRAP must be open, or the kernel would reset its handler.
void Signals::hold_signals(GuestThread& thread) {
  State& state = states_[thread];
  if (state.mask_before_steps) return;
  state.mask_before_steps = thread.task().blocked_signals();
  thread.task().set_blocked_signals((~fault_signals | *state.mask_before_steps) & ~signal_bit(SIGTRAP));
}

void Signals::step(GuestThread& thread) {
  hold_signals(thread);
  if (run_to_model_stop(thread)) return;
  dispatcher_.let_run(thread, process::Resume::step);
}

// A step resets SIGTRAP's action if that was to ignore it. Putting it back takes the thread out of this stop, at which
// a signal could have been delivered.
void Signals::repair_trap_action(GuestThread& thread) {
  if (!is_stepping(thread) || !trap_actions_.of(thread).ignored()) return;
  trap_actions_.of(thread).repair(run_.tracer, thread.task(), runtime_syscall_instruction());
  end_steps(thread);
}

// Signals that are still held go round again.
void Signals::end_steps(GuestThread& thread) {
  State& state = states_[thread];
  if (const auto mask = std::exchange(state.mask_before_steps, std::nullopt)) thread.task().set_blocked_signals(*mask);
  for (const HeldSignal& signal : std::exchange(state.held, {})) post(thread, signal);
}

void Signals::step_in_place(GuestThread& thread) {
  cache_.make_callable(thread);
  states_[thread].in_place = thread.task().registers().pc();
  step(thread);
}

void Signals::end_step_in_place(GuestThread& thread, bool owes_trap) {
  State& state = states_[thread];
  const Address pc = thread.task().registers().pc();
  // A string instruction traps after each round.
  if (pc == state.in_place && !owes_trap) return step(thread);
  const Address instruction = *std::exchange(state.in_place, std::nullopt);
  repair_trap_action(thread);
  end_steps(thread);
  if (pc != instruction) {
    cache_.count_instruction(thread, instruction, 1);
    probes_.attempts(thread).completed();
  }
  if (owes_trap) post(thread, {step_trap_at(pc)});
  dispatcher_.enter(thread);
}

void Signals::note_emulated(GuestThread& thread) {
  const process::Registers& registers = thread.task().registers();
  if (steps_itself(registers)) post(thread, {step_trap_at(registers.pc())});
}

void Signals::post(GuestThread& thread, const HeldSignal& signal) {
  const int number = signal.info.si_signo;
  std::vector<HeldSignal>& sent = states_[thread].sent;
  // The kernel keeps only one of each ordinary signal.
  if (number < SIGRTMIN) std::erase_if(sent, [&](const auto& other) { return other.info.si_signo == number; });
  sent.push_back(signal);
  throttle_.skip_next(thread);
  if (::tgkill(raw(thread.task().pid()), raw(thread.task().tid()), number) != 0 && errno != ESRCH) {
    throw os_error(errno, "pass a signal on to the program");
  }
}

void Signals::offer(GuestThread& thread, const HeldSignal& signal) {
  thread.set_previous_instruction(signal.previous_instruction);
  thread.task().set_signal_info(signal.info);
  if (run_.observer.signal_arrived(thread, signal.info) == SignalFate::discard) return dispatcher_.enter(thread);
  if (signal.is_reported) return deliver(thread, signal.info.si_signo);
  states_[thread].is_offered = true;
  run_.report({.kind = ThreadEvent::signal, .thread = &thread, .info = signal.info});
}

void Signals::note_resumed(const GuestThread& thread) {
  State& state = states_[thread];
  if (std::exchange(state.is_offered, false) && state.sent.empty()) throttle_.note_signal_done(thread);
}

// The interrupt stops the thread at the first instruction of the handler, which must not run natively.
void Signals::deliver(GuestThread& thread, int signal) {
  State& state = states_[thread];
  state.is_offered = false;
  state.at_delivery = thread.task().registers();
  thread.task().interrupt();
  thread.task().resume(process::Resume::run, signal);
}

void Signals::after_delivery(GuestThread& thread, const process::Registers& before) {
  process::Task& task = thread.task();
  if (task.registers().sp() == before.sp()) {
    if (has_survived_own_fault(task, task.signal_info()))
      return end_by_fault(run_.tracer, task, runtime_syscall_instruction());
    if (states_[thread].sent.empty()) throttle_.note_signal_done(thread);
    return run_.report({ThreadEvent::delivered, &thread});
  }
  process::Registers at_call = before;
  at_call.set_pc(before.pc() - process::syscall_instruction().size());
  if (before.syscall_number() >= 0 && process::awaits_restart(before.result()) &&
      interrupted_pc(task) == at_call.pc()) {
    // A restarted call counts once: when the handler has returned to it.
    cache_.count_instruction(thread, at_call.pc(), -1);
    probes_.note_call_repeats(thread, at_call, before.syscall_number());
  }
  note_handler_entered(thread);
  run_.report({ThreadEvent::delivered, &thread});
}

void Signals::note_handler_entered(GuestThread& thread) {
  probes_.attempts(thread).handler_entered();
  dispatcher_.timed_wait(thread).call_ended();
  // A handler that leaves its signal open could be interrupted by it before its first instruction, again and again.
  if (states_[thread].sent.empty()) throttle_.note_signal_done(thread);
  counters_.drain_log(thread);
  for (Instrument* instrument : run_.instruments) instrument->handler_entered(thread);
}

void Signals::note_handler_returned(GuestThread& thread) {
  probes_.attempts(thread).handler_returned(thread.task().registers());
  if (states_[thread].sent.empty()) throttle_.note_signal_done(thread);
  counters_.drain_log(thread);
  for (Instrument* instrument : run_.instruments) instrument->handler_left(thread);
}

}  // namespace tally::pmu::translate
