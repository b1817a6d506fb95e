#include "pmu/translate/supervisor/traps.h"

#include <algorithm>

#include "pmu/translate/supervisor/refusal.h"

namespace tally::pmu::translate {
namespace {

using events::Portable;

std::vector<uint8_t> instruction_at(process::Task& task, Address address) {
  std::vector<uint8_t> code(longest_instruction);
  code.resize(task.memory().read(address, code));
  return code;
}

Flow flow_by(BranchKind branch) {
  if (branch == BranchKind::jump) return Flow::jump;
  return branch == BranchKind::call ? Flow::call : Flow::function_return;
}

// The instruction that takes the body's count of the event past `budget`.
unsigned first_beyond(const Node& body, Portable event, int64_t budget) {
  if (event == Portable::instructions) return static_cast<unsigned>(budget);
  unsigned index = 0;
  while ((budget -= static_cast<int64_t>(counts_at(body, index)[event])) >= 0) ++index;
  return index;
}

void accept_trap(GuestThread& thread) {
  restore_after_trap(thread.task().change_registers(), thread.area().data());
  thread.set_stop(GuestThread::Stop::cancelled_call);
}

}  // namespace

Miss::Miss(const ThreadArea& area)
    : target{area.word(TALLY_MISS_TARGET)},
      branch(static_cast<BranchKind>(area.data()[TALLY_MISS_BRANCH])),
      need(branch == BranchKind::function_return ? Request::entry : Request::target_check) {}

void Traps::on_miss(GuestThread& thread) {
  accept_trap(thread);
  const auto [target, branch, need] = Miss(thread.area());
  dispatcher_.leave_between_blocks(thread);
  const Unit* const unit = cache_.find(thread, target, branch, need).unit;
  if (unit == nullptr) return on_missing_code(thread, target, branch);
  const bool returns = branch == BranchKind::function_return;
  const Graph& graph = unit->graph();
  const Node& node =
      graph[graph.find(unit->offset_of(target), returns ? NodeKind::entry : NodeKind::target_check, branch)];
  prepare_arrival(thread.task().change_registers(), branch, target);
  dispatcher_.run_at(thread, *unit, node.cache + (returns ? 0 : node.entered_at()));
}

void Traps::on_trap(GuestThread& thread, const Position& position) {
  accept_trap(thread);
  switch (position->kind) {
    case NodeKind::stub: return on_stub(thread, position);
    case NodeKind::smc_guard: return on_guard(thread, position);
    case NodeKind::probe: return on_probe(thread, position);
    case NodeKind::clock: return on_clock(thread, position);
    case NodeKind::log_full: return on_full_log(thread, position);
    case NodeKind::prefix: {
      const std::optional<size_t> due = dispatcher_.deadline_ahead(thread);
      dispatcher_.leave(thread, position);
      return due ? on_deadline(thread, *due) : dispatcher_.enter(thread);
    }
    default: return on_special(thread, position);
  }
}

bool Traps::link_stub(GuestThread& thread, const Position& stub, bool sparing) {
  if (cache_.must_come_out(thread) || !stub.unit->has_room()) return false;
  translate(*stub.unit, {stub->source, stub->branch(), Request::link, sparing}, reader_of(thread));
  return stub->is_dead();
}

void Traps::on_stub(GuestThread& thread, const Position& position) {
  Unit& home = *position.unit;
  const Address target = home.address_of(position->source);
  const BranchKind branch = position->branch();
  if (link_stub(thread, position, false))
    return dispatcher_.run_at(thread, home, home.graph()[position->replacement()].cache);
  depart(position, counters_.corrections(thread, home));
  // The edge that it came by may yet become a free one, and would then pass on flow that never arrived.
  counters_.drain(thread, home);
  dispatcher_.leave_between_blocks(thread);
  const Unit* const unit = cache_.find(thread, target, branch, Request::entry).unit;
  if (unit == nullptr) return on_missing_code(thread, target, branch);
  const Graph& graph = unit->graph();
  dispatcher_.run_at(thread, *unit, graph[graph.find(unit->offset_of(target), NodeKind::entry, branch)].cache);
}

void Traps::on_missing_code(GuestThread& thread, Address target, BranchKind branch) {
  process::Registers& registers = thread.task().change_registers();
  const CodegenOptions& codegen = thread.space().codegen();
  if (branch == BranchKind::call && codegen.pairs_calls && codegen.scrubs_stack) {
    thread.task().memory().write_value(registers.sp(), thread.area().word(TALLY_RETURN_ADDRESS));
  } else {
    prepare_native_arrival(registers, branch, codegen.pairs_calls);
  }
  registers.set_pc(target);
  // The CPU faults at the branch and not at its target, but which branch that was is no longer known.
  if (!is_canonical(target)) {
    thread.row().counts.subtract(counts_of(flow_by(branch), true));
    clocks_.charge(thread, counts_of(flow_by(branch), true), -1);
    run_.notes.insert(
        fmt::format("the program branched to {}, which is no address; its signal names that address and not the branch",
                    hex(target)));
  }
  dispatcher_.try_natively(thread);
}

// The thread runs on, and fills its other log, while this one is read.
void Traps::on_full_log(GuestThread& thread, const Position& position) {
  const Bytes records = thread.area().take_log(true);
  dispatcher_.run_at(thread, *position.unit, position->resume_at());
  counters_.read_log(thread, records);
}

// The block's bytes have changed, or may have.
void Traps::on_guard(GuestThread& thread, const Position& position) {
  Unit& unit = *position.unit;
  const Address pc = unit.address_of(position->source);
  unit.invalidate(position.node);
  if (dispatcher_.leave(thread, position) && unit.has_room()) {
    const CodeCache::Found found = cache_.find(thread, pc);
    if (found.unit == &unit) unit.guards().redirect(position.node, found.block);
  }
  dispatcher_.enter(thread);
}

void Traps::on_probe(GuestThread& thread, const Position& position) {
  const bool unit_lives = dispatcher_.leave(thread, position);
  // Observers of a probe may need the calls that led to it.
  counters_.drain_log(thread);
  if (probes_.report_hit(thread)) return run_.report({ThreadEvent::probe, &thread});
  if (!unit_lives) return dispatcher_.enter(thread);
  if (!thread.space().probes().contains(thread.task().registers().pc()) && probes_.note_idle_stop()) {
    cache_.retire(thread.space(), *position.unit);
    return dispatcher_.enter(thread);
  }
  probes_.note_passed(thread, thread.task().registers());
  dispatcher_.run_from(thread, *position.unit, position.unit->graph().next_in_block(position.node));
}

// Some deadline falls within the block. Runs up to the instruction that would pass the first of them.
void Traps::on_clock(GuestThread& thread, const Position& position) {
  if (!dispatcher_.leave(thread, position) || !position.unit->has_room()) return dispatcher_.enter(thread);
  process::Task& task = thread.task();
  Unit& unit = *position.unit;
  const NodeId id = unit.graph().body_of(position.node);
  const Node body = unit.graph()[id];
  const SoftwareCounts weights = counts_from(body, 0);

  unsigned stop_at = body.instructions();
  std::optional<size_t> due;
  for (size_t clock = 0; clock < run_.options.codegen.clocks.size(); ++clock) {
    const auto [event, has_deadlines] = run_.options.codegen.clocks[clock];
    const int64_t budget = clocks_.budget(thread, clock);
    if (!has_deadlines || static_cast<int64_t>(weights[event]) <= budget) continue;
    const unsigned index = first_beyond(body, event, budget);
    // Whether a jump is taken can be told only once the thread stands before it.
    const bool uncertain = is_conditional(body.op()) && event == Portable::taken_branches;
    if (uncertain && index == 0 && !is_jump_taken(instruction_at(task, task.registers().pc()), task.registers()))
      continue;
    if (index >= stop_at) continue;
    stop_at = index;
    // A miss on the way may reach a modelled event's deadline sooner.
    due = (uncertain || is_modelled(event)) && index != 0 ? std::nullopt : std::optional(clock);
  }
  if (stop_at == 0 && due) return on_deadline(thread, *due);
  dispatcher_.deadline_ahead(thread) = due;
  dispatcher_.run_body(thread, unit, id, stop_at == body.instructions() ? body.cache : prefix_of(unit, id, stop_at));
}

void Traps::on_deadline(GuestThread& thread, size_t clock) {
  const auto takes_it = [&](Instrument* instrument) { return instrument->deadline(thread, clock); };
  if (std::ranges::any_of(run_.instruments, takes_it)) return dispatcher_.enter(thread);
  run_.report({.kind = ThreadEvent::deadline, .thread = &thread, .clock = clock});
}

// A body's last instruction is one that the supervisor runs, or refuses.
void Traps::on_special(GuestThread& thread, Position position) {
  const Node body = *position;
  Unit& unit = *position.unit;
  if (body.op() == Op::undecodable) return on_undecodable(thread, position);
  const Address pc = unit.address_of(body.last_source());
  std::vector<uint8_t> code = instruction_at(thread.task(), pc);
  if (unit.changeable() && unit.codegen().decode(code).op != body.op()) {
    unit.invalidate(unit.graph().start_of_block(position.node));
    dispatcher_.leave(thread, position);
    return dispatcher_.enter(thread);
  }
  if (body.op() == Op::legacy_system_call && !unit.codegen().refuses_legacy_calls)
    return on_legacy_syscall(thread, position);
  const bool is_emulated = body.op() == Op::varying || body.op() == Op::marker;
  if (is_emulated) position.offset = Position::past_last;
  dispatcher_.leave(thread, position);
  if (body.op() == Op::runs_in_place) return signals_.step_in_place(thread);
  if (!is_emulated) throw refuse_instruction(thread.task(), pc, body.op());

  signals_.note_emulated(thread);
  code.resize(body.last_size());
  if (body.op() == Op::varying) {
    return run_.report({.kind = ThreadEvent::varying, .thread = &thread, .instruction = std::move(code)});
  }
  for (Instrument* instrument : run_.instruments) instrument->marker(thread, region_marker_in(code).value());
  dispatcher_.enter(thread);
}

// The instruction may run on into a page that was not executable when it was translated, and is now.
void Traps::on_undecodable(GuestThread& thread, const Position& position) {
  Unit& unit = *position.unit;
  const uint32_t source = position->last_source();
  if (!dispatcher_.leave(thread, position)) return dispatcher_.enter(thread);
  thread.space().refresh_pages(unit, unit.address_of(source), thread.task().tid());
  if (unit.changeable()) unit.source().forget();
  unit.source().read_from(thread.task().memory());
  if (unit.codegen().decode(unit.source().at(source)).op == Op::undecodable) return dispatcher_.try_natively(thread);
  if (unit.changeable()) {
    unit.invalidate(unit.graph().start_of_block(position.node));
  } else {
    cache_.retire(thread.space(), unit);
  }
  dispatcher_.enter(thread);
}

void Traps::on_legacy_syscall(GuestThread& thread, const Position& position) {
  const uint32_t length = position->last_size();
  dispatcher_.leave(thread, position);
  process::Task& task = thread.task();
  const Address pc = task.registers().pc();
  if (const std::optional<int64_t> result = syscalls_.answer_legacy(thread)) {
    task.change_registers().set_result(*result);
    task.change_registers().set_pc(pc + length);
    cache_.count_instruction(thread, pc, 1);
    return dispatcher_.enter(thread);
  }
  const auto [unit, block] = cache_.find(thread, pc);
  if (unit == nullptr) return dispatcher_.try_natively(thread);
  const NodeId body = unit->graph().body_of(block);
  dispatcher_.run_body(thread, *unit, body, unit->graph()[body].cache + trap_size);
}

}  // namespace tally::pmu::translate
