#include "pmu/translate/supervisor/code_cache.h"

namespace tally::pmu::translate {
namespace {

const process::Memory& memory_of(AddressSpace& space) { return space.threads().front()->task().memory(); }

}  // namespace

CodeCache::Found CodeCache::find(GuestThread& thread, Address address, BranchKind branch, Request::Need need) {
  AddressSpace& space = thread.space();
  Unit* unit = space.unit_for(address);
  if (unit != nullptr && !unit->has_room()) retire(space, *std::exchange(unit, nullptr));
  if (unit == nullptr) {
    make_callable(thread);
    run_.cpu_sharing.module_reached(thread.task());
    unit = space.discover(address, thread.task());
    // It may have found the pages in a slice that is full.
    if (unit != nullptr && !unit->has_room()) return find(thread, address, branch, need);
  }
  const NodeId block =
      unit == nullptr ? no_node : translate(*unit, {unit->offset_of(address), branch, need}, reader_of(thread));
  return block == no_node ? Found{} : Found{unit, block};
}

void CodeCache::count_instruction(GuestThread& thread, Address address, int64_t times) {
  if (const auto [unit, block] = find(thread, address); unit != nullptr) {
    return counters_.add_first_instruction(thread, *unit, unit->graph().body_of(block), times);
  }
  // Its code has gone since.
  thread.row().counts.add(counts_of(Flow::plain), times);
  clocks_.charge(thread, counts_of(Flow::plain), times);
}

void CodeCache::make_callable(GuestThread& thread) {
  if (thread.stop() == GuestThread::Stop::cancelled_call) process::finish_syscall(run_.tracer, thread.task());
  thread.set_stop(GuestThread::Stop::plain);
}

void CodeCache::retire(AddressSpace& space, const Unit& unit, bool is_unmapped) {
  const Retired retired = space.retire(unit, memory_of(space));
  evict(space, {&retired, 1});
  for (GuestThread* thread : space.threads()) {
    if (is_unmapped && thread->is_inside()) counters_.drain(*thread, unit);
  }
}

void CodeCache::retire_all(AddressSpace& space) {
  std::vector<Retired> all;
  for (const auto& unit : space.units()) all.push_back(space.retire(*unit, memory_of(space)));
  // To clear the tables of a new process would give it a private copy of each of their pages.
  if (!all.empty()) evict(space, all);
}

void CodeCache::evict(AddressSpace& space, std::span<const Retired> units) {
  for (GuestThread* thread : space.threads()) {
    for (const Retired& retired : units) {
      if (thread->is_inside()) {
        thread->area().forget_returns_into(retired->unit->range());
        states_[*thread].retired.push_back(retired);
      } else {
        counters_.drain(*thread, *retired->unit);
      }
    }
    thread->is_inside() ? thread->task().interrupt() : thread->area().forget_returns();
  }
  space.unlink(memory_of(space));
}

void CodeCache::note_outside(GuestThread& thread, bool will_run) {
  thread.set_inside(false);
  if (State& state = states_[thread]; !state.retired.empty()) {
    const State was = std::exchange(state, {});
    for (const Retired& retired : was.retired) counters_.drain(thread, *retired->unit);
    thread.area().forget_returns();
    if (was.may_have_relinked && will_run) evict(thread.space(), was.retired);
  }
  thread.space().collect();
  clocks_.start(thread);
}

}  // namespace tally::pmu::translate
