#include "core/process/syscall_result.h"
#include "pmu/translate/supervisor/supervisor.h"

namespace tally::pmu::translate {

Position Supervisor::position_of(GuestThread& thread, Address pc) {
  return locate(thread.space_->unit_with_arena_at(pc), *thread.area_, pc);
}

// The thread must be outside, or between nodes' flows and through now_outside().
Supervisor::Found Supervisor::find_code(GuestThread& thread, Address address, BranchKind branch, Request::Need need) {
  AddressSpace& space = *thread.space_;
  Unit* unit = space.unit_for(address);
  if (unit != nullptr && !unit->has_room()) retire(space, *std::exchange(unit, nullptr), false);
  if (unit == nullptr) {
    make_callable(thread);
    unit = space.discover(address, thread.task_);
  }
  const NodeId block =
      unit == nullptr ? no_node : unit->translate({unit->offset_of(address), branch, need}, thread.task_);
  return block == no_node ? Found{} : Found{unit, block};
}

// Takes a thread at one of our traps, whose system call is never made, on to a stop at which it can make real ones.
void Supervisor::make_callable(GuestThread& thread) {
  if (thread.halt_ == Halt::trap) process::finish_syscall(tracer_, thread.task_);
  thread.halt_ = Halt::plain;
}

void Supervisor::enter(GuestThread& thread) {
  if (!thread.area_) return;
  const process::Registers registers = thread.task_.registers();
  // The kernel will move the pc back onto the system call, so that must be in the cache just before it.
  const bool restarts = registers.syscall_number() >= 0 && process::awaits_restart(registers.result());
  const Address pc = registers.pc() - (restarts ? process::syscall_instruction().size() : 0);
  const bool needs_unit = restarts && thread.space_->unit_for(pc) == nullptr;
  auto [unit, id] = find_code(thread, pc, BranchKind::jump, Request::block);
  if (unit == nullptr) return try_natively(thread);
  const Graph& graph = unit->graph();

  if (restarts) {
    const NodeId body = graph.body_after(id);
    ++thread.corrections_[unit][{body, 1}];
    thread.call_to_repeat_ = {registers.pc(), registers.syscall_number()};
    // Our own calls have taken it past the point at which the kernel restarts one. This takes it there again.
    if (needs_unit) thread.task_.interrupt();
    return run_at(thread, *unit, graph[body].cache + graph[body].detail);
  }
  if (!thread.announced_.empty() && !unit->changeable() && thread.announced_.erase({pc, registers.sp()}) != 0 &&
      graph[id].kind == NodeKind::probe) {
    ++id;
  }
  if (graph[id].passes_flow()) ++thread.corrections_[unit][{id, 0}];
  run_at(thread, *unit, graph[id].cache);
}

// Starts a body, or a prefix of it, without its gates.
void Supervisor::run_body(GuestThread& thread, Unit& unit, NodeId body, uint32_t cache_offset) {
  thread.announced_.erase({thread.task_.registers().pc(), thread.task_.registers().sp()});
  ++thread.corrections_[&unit][{body, 0}];
  charge(thread, counts_from(unit.graph()[body], 0), 1);
  run_at(thread, unit, cache_offset);
}

void Supervisor::run_at(GuestThread& thread, const Unit& unit, uint32_t cache_offset) {
  process::Registers& registers = thread.task_.change_registers();
  registers.set_pc(unit.arena().address_of(cache_offset));
  registers.raw.gs_base = thread.area_->range().begin.value;
  thread.inside_ = true;
  last_entered_ = &thread;
  thread.previous_.reset();
  let_run(thread, process::Resume::run);
}

void Supervisor::let_run(GuestThread& thread, process::Resume how) {
  thread.entered_at_ = thread.task_.registers().pc();
  thread.area_->word(TALLY_QUESTION) = 0;
  // Any other stop uses up an interrupt.
  if (how == process::Resume::run && (thread.interrupt_asked_ || !thread.undrained_.empty())) thread.task_.interrupt();
  if (!thread.task_.resume(how)) take_out(thread, thread.entered_at_);
}

// There is nothing to translate at the pc. If the CPU agrees, the program gets its signal as it would have.
void Supervisor::try_natively(GuestThread& thread) {
  make_callable(thread);
  thread.trying_natively_ = true;
  thread.entered_at_ = thread.task_.registers().pc();
  thread.task_.resume(process::Resume::step);
}

bool Supervisor::leave(GuestThread& thread, const Position& position) {
  const Departure departure = depart(position, thread.corrections_[position.unit]);
  process::Registers& registers = thread.task_.change_registers();
  registers.set_pc(departure.pc);
  const bool after_syscall =
      position->kind == NodeKind::body && position->op == Op::system_call && position.offset > position->size;
  if (after_syscall) registers.raw.rcx = departure.pc.value;
  if (departure.past_probe) thread.announced_.emplace(departure.pc, registers.sp());
  charge(thread, departure.not_run, -1, departure.clocks_charged);
  thread.deadline_ahead_.reset();
  const bool unit_lives = thread.undrained_.empty();
  now_outside(thread);
  return unit_lives;
}

void Supervisor::now_outside(GuestThread& thread) {
  thread.inside_ = false;
  for (const auto& retired : std::exchange(thread.undrained_, {})) {
    drain(thread, *retired->unit);
    thread.area_->forget_returns(retired->unit->range());
    if (thread.may_have_relinked_) evict(*thread.space_, retired);
  }
  thread.may_have_relinked_ = false;
  thread.space_->collect();
  set_clocks(thread);
}

// `unmapped` says that no thread can be running the unit's code, and that its names are about to go.
void Supervisor::retire(AddressSpace& space, const Unit& unit, bool unmapped) {
  const auto retired = space.retire(unit, space.threads().front()->task_.memory());
  evict(space, retired);
  for (GuestThread* thread : space.threads()) {
    if (unmapped && thread->inside_) drain(*thread, unit);
  }
}

// Threads that are inside keep the unit alive until they next come out, and are interrupted to do so.
void Supervisor::evict(AddressSpace& space, const std::shared_ptr<AddressSpace::Retired>& retired) {
  for (GuestThread* thread : space.threads()) {
    thread->area_->forget_returns(retired->unit->range());
    if (thread->inside_) {
      thread->undrained_.push_back(retired);
      thread->task_.interrupt();
    } else {
      drain(*thread, *retired->unit);
    }
  }
  space.unlink(*retired, space.threads().front()->task_.memory());
}

}  // namespace tally::pmu::translate
