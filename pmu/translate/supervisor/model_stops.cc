#include "pmu/translate/supervisor/model_stops.h"

#include <algorithm>

namespace tally::pmu::translate {
namespace {

bool is_at_modelled_repeat(const Unit& unit, Address pc) {
  const auto offset = static_cast<uint32_t>(pc - unit.arena().range().begin);
  const ModelSites& sites = unit.model_sites();
  const uint32_t next = sites.first_from(offset);
  return next < sites.size() && sites[next].check.kind == ModelCheck::first_range &&
         sites[next].node == unit.graph().node_at(offset) && is_repeated_string(unit.arena().code_at(offset));
}

}  // namespace

bool run_to_model_stop(GuestThread& thread) {
  if (!thread.is_inside()) return false;
  const Address pc = thread.task().registers().pc();
  const Unit* const unit = thread.space().unit_with_arena_at(pc);
  if (unit == nullptr ? !ModelArea::will_see_stop(pc) : !is_at_modelled_repeat(*unit, pc)) return false;
  ModelArea(thread.area().data()).ask_to_stop(true);
  return thread.task().resume(process::Resume::run);
}

bool take_model_stop(GuestThread& thread, Clocks& clocks, std::span<Instrument* const> instruments) {
  process::Task& task = thread.task();
  const ModelArea area(thread.area().data());
  area.ask_to_stop(false);
  cancel_syscall(task.change_registers());
  thread.set_stop(GuestThread::Stop::cancelled_call);

  const Address stub = area.outside_routines(task.registers().pc());
  const Unit& unit = *thread.space().unit_with_arena_at(stub);
  const Graph& graph = unit.graph();
  const ModelSite site =
      unit.model_sites()[graph[graph.node_at(static_cast<uint32_t>(stub - unit.arena().range().begin))].model_site()];
  const Node& holder = graph[site.node];
  // The block's gates have charged these already.
  const SoftwareCounts to_come =
      counts_from(holder.kind == NodeKind::prefix ? graph[holder.subject()] : holder, site.index + 1);

  const process::Registers in_routine = task.registers();
  area.restore(site.check, task.change_registers());
  task.change_registers().set_pc(unit.address_of(site.source));
  const std::vector<ClockOptions> options = unit.codegen().clocks;
  const auto is_passed = [&](size_t clock) { return options[clock].has_deadlines && clocks.budget(thread, clock) < 0; };
  clocks.charge(thread, to_come, -1);
  for (size_t clock = 0; clock < options.size(); ++clock) {
    for (Instrument* instrument : instruments) {
      if (is_passed(clock)) instrument->deadline(thread, clock);
    }
  }
  clocks.charge(thread, to_come, 1);
  task.change_registers() = in_routine;
  for (size_t clock = 0; clock < options.size(); ++clock) {
    if (is_passed(clock)) return true;
  }
  return false;
}

}  // namespace tally::pmu::translate
