#include <algorithm>

#include "core/error.h"
#include "pmu/translate/supervisor/refusal.h"
#include "pmu/translate/supervisor/supervisor.h"

namespace tally::pmu::translate {
namespace {

using events::Portable;

std::vector<uint8_t> instruction_at(process::Task& task, Address address, size_t size = longest_instruction) {
  std::vector<uint8_t> code(size);
  code.resize(task.memory().read(address, code));
  return code;
}

bool is_canonical(Address address) {
  constexpr int unused_bits = 16;
  return static_cast<int64_t>(address.value << unused_bits) >> unused_bits == static_cast<int64_t>(address.value);
}

Flow flow_by(BranchKind branch) {
  if (branch == BranchKind::jump) return Flow::jump;
  return branch == BranchKind::call ? Flow::call : Flow::function_return;
}

NodeId block_of(const Graph& graph, NodeId body) {
  while (!graph[body].starts_block) --body;
  return body;
}

}  // namespace

Supervisor::Miss Supervisor::missed_by(GuestThread& thread) {
  const auto branch = static_cast<BranchKind>(*thread.area_->place(TALLY_MISS_BRANCH));
  return {{thread.area_->word(TALLY_MISS_TARGET)},
          branch,
          branch == BranchKind::function_return ? Request::entry : Request::target_check};
}

// An indirect branch has found no translation.
void Supervisor::on_miss(GuestThread& thread) {
  const auto [target, branch, need] = missed_by(thread);
  const bool returns = branch == BranchKind::function_return;
  if (returns) thread.task_.change_registers().raw.rsp += 8;
  now_outside(thread);
  const Unit* unit = find_code(thread, target, branch, need).unit;
  if (unit == nullptr) return on_missing_code(thread, target, branch);
  const Node& node = unit->graph()[unit->graph().find(unit->offset_of(target),
                                                      returns ? NodeKind::entry : NodeKind::target_check, branch)];
  if (!returns) thread.task_.change_registers().raw.rcx = target.value;
  run_at(thread, *unit, node.cache + (returns ? 0 : node.size));
}

// If this succeeds, the thread can go on from the stub's `next` without leaving the flow.
bool Supervisor::link_stub(GuestThread& thread, const Position& stub, bool sparing) {
  if (!thread.undrained_.empty() || !stub.unit->has_room()) return false;
  stub.unit->translate({stub->source, static_cast<BranchKind>(stub->detail), Request::link, sparing}, thread.task_);
  return stub->dead;
}

void Supervisor::on_stub(GuestThread& thread, const Position& position) {
  Unit& home = *position.unit;
  const Address target = home.address_of(position->source);
  const auto branch = static_cast<BranchKind>(position->detail);
  if (link_stub(thread, position, false)) return run_at(thread, home, home.graph()[position->next].cache);
  depart(position, thread.corrections_[&home]);
  // The edge that it came by may yet become a free one.
  drain(thread, home);
  now_outside(thread);
  const Unit* unit = find_code(thread, target, branch, Request::entry).unit;
  if (unit == nullptr) return on_missing_code(thread, target, branch);
  run_at(thread, *unit, unit->graph()[unit->graph().find(unit->offset_of(target), NodeKind::entry, branch)].cache);
}

void Supervisor::on_missing_code(GuestThread& thread, Address target, BranchKind branch) {
  process::Registers& registers = thread.task_.change_registers();
  if (branch == BranchKind::call && options_.codegen.pairs_calls) registers.raw.rsp += 8;
  registers.set_pc(target);
  // The CPU faults at the branch and not at its target, but which branch that was is no longer known.
  if (!is_canonical(target)) {
    thread.row_.counts.subtract(counts_of(flow_by(branch), true));
    charge(thread, counts_of(flow_by(branch), true), -1);
    notes_.insert(
        fmt::format("the program branched to {}, which is no address; its signal names that address and not the branch",
                    hex(target)));
  }
  try_natively(thread);
}

void Supervisor::on_trap(GuestThread& thread, Position position) {
  Unit& unit = *position.unit;
  switch (position->kind) {
    case NodeKind::stub: return on_stub(thread, position);
    case NodeKind::smc_guard: return on_smc_guard(thread, unit, position.node);
    case NodeKind::probe: return on_probe(thread, position);
    case NodeKind::clock: return on_clock(thread, position);
    case NodeKind::prefix: return on_prefix_end(thread, position);
    case NodeKind::log_full: return on_full_log(thread, position);
    default: return on_special(thread, position);
  }
}

void Supervisor::on_full_log(GuestThread& thread, const Position& position) {
  const Bytes records = thread.area_->take_log(true);
  run_at(thread, *position.unit, position->next);
  read_log(thread, records);
}

// The block's bytes have changed, or may have.
void Supervisor::on_smc_guard(GuestThread& thread, Unit& unit, NodeId smc_guard) {
  const Address pc = unit.address_of(unit.graph()[smc_guard].source);
  unit.invalidate(smc_guard);
  if (leave(thread, {&unit, smc_guard}) && unit.has_room()) {
    const Found found = find_code(thread, pc, BranchKind::jump, Request::block);
    if (found.unit == &unit) unit.redirect(smc_guard, found.block);
  }
  enter(thread);
}

void Supervisor::on_probe(GuestThread& thread, const Position& position) {
  const bool unit_lives = leave(thread, position);
  const std::pair moment{thread.task_.registers().pc(), thread.task_.registers().sp()};
  if (thread.announced_.insert(moment).second && thread.space_->probes().contains(moment.first)) {
    observer_.probe_hit(thread, moment.first);
    return report(ThreadEvent::probe, thread);
  }
  // A probe that was removed stays in the code, until its stops have cost as much as translating anew.
  constexpr uint64_t most_idle_stops = 1000;
  const bool is_idle = !thread.space_->probes().contains(moment.first);
  if (is_idle) thread.announced_.erase(moment);
  if (is_idle && unit_lives && ++idle_probe_stops_ % most_idle_stops == 0) {
    retire(*thread.space_, *position.unit, false);
    return enter(thread);
  }
  if (!unit_lives) return enter(thread);
  thread.announced_.erase(moment);
  ++thread.corrections_[position.unit][{position.node + 1, 0}];
  run_at(thread, *position.unit, position.unit->graph()[position.node + 1].cache);
}

// Some deadline falls within the block. Runs up to the instruction that would pass the first of them.
void Supervisor::on_clock(GuestThread& thread, const Position& position) {
  if (!leave(thread, position) || !position.unit->has_room()) return enter(thread);
  Unit& unit = *position.unit;
  const NodeId id = unit.graph().body_after(position.node);
  const Node body = unit.graph()[id];
  const SoftwareCounts weights = counts_from(body, 0);
  const bool conditional = flow_of(body.op) == Flow::conditional_jump;

  unsigned stop_at = body.instructions;
  std::optional<size_t> due;
  for (size_t clock = 0; clock < options_.codegen.clocks.size(); ++clock) {
    const ClockOptions& codegen = options_.codegen.clocks[clock];
    const auto budget = std::max<int64_t>(static_cast<int64_t>(thread.area_->clock_slot(clock)), 0);
    if (!codegen.has_deadlines || static_cast<int64_t>(weights[codegen.event]) <= budget) continue;
    const auto index = static_cast<unsigned>(codegen.event == Portable::instructions ? budget : body.instructions - 1);
    // Whether a jump is taken can be told only once the thread stands before it.
    const bool uncertain = conditional && codegen.event == Portable::taken_branches;
    const user_regs_struct& now = thread.task_.registers().raw;
    if (uncertain && index == 0 && !jump_taken(instruction_at(thread.task_, {now.rip}), now.eflags, now.rcx)) continue;
    if (index >= stop_at) continue;
    stop_at = index;
    due = uncertain && index != 0 ? std::nullopt : std::optional(clock);
  }
  if (stop_at == 0 && due) return on_deadline(thread, *due);
  thread.deadline_ahead_ = due;
  run_body(thread, unit, id, stop_at == body.instructions ? body.cache : unit.prefix(id, 0, stop_at));
}

void Supervisor::on_prefix_end(GuestThread& thread, const Position& position) {
  const std::optional<size_t> due = thread.deadline_ahead_;
  leave(thread, position);
  if (due) return on_deadline(thread, *due);
  enter(thread);
}

void Supervisor::on_deadline(GuestThread& thread, size_t clock) {
  const auto takes_it = [&](Instrument* instrument) { return instrument->deadline(thread, clock); };
  if (std::ranges::any_of(instruments_, takes_it)) return enter(thread);
  events_.push_back({.kind = ThreadEvent::deadline, .thread = &thread, .clock = clock});
}

// An instruction that the supervisor runs, or refuses.
void Supervisor::on_special(GuestThread& thread, Position position) {
  const Node body = *position;
  Unit& unit = *position.unit;
  const Address pc = unit.address_of(body.source + body.size);
  std::vector<uint8_t> code = instruction_at(thread.task_, pc);
  if (unit.changeable() && options_.codegen.decode(code).op != body.op) {
    unit.invalidate(block_of(unit.graph(), position.node));
    leave(thread, position);
    return enter(thread);
  }
  const bool runs = body.op == Op::varying || body.op == Op::marker;
  if (runs) position.offset = Position::past_last;
  leave(thread, position);
  if (body.op == Op::undecodable) return try_natively(thread);
  if (!runs) throw refuse_instruction(thread.task_, pc, body.op);

  code.resize(body.detail);
  if (body.op == Op::varying)
    return events_.push_back({.kind = ThreadEvent::varying, .thread = &thread, .instruction = std::move(code)});
  const std::optional<RegionMarker> marker = x86_region_marker(code);
  for (Instrument* instrument : instruments_) {
    if (marker) instrument->marker(thread, *marker);
  }
  enter(thread);
}

}  // namespace tally::pmu::translate
