#include <algorithm>

#include "pmu/translate/supervisor/supervisor.h"

namespace tally::pmu::translate {
namespace {

// More than any run, and with a zero top byte, which is how a clock's gate tells that it is not negative.
constexpr uint64_t endless_budget = uint64_t{1} << 55;

uint64_t budget_until(std::optional<uint64_t> deadline, uint64_t now) {
  return deadline ? std::min(*deadline - std::min(*deadline, now), endless_budget) : endless_budget;
}

}  // namespace

const SoftwareCounts& Supervisor::counts(GuestThread& thread) {
  if (thread.space_) {
    for (const auto& unit : thread.space_->units()) drain(thread, *unit);
  }
  return thread.row_.counts;
}

void Supervisor::drain(GuestThread& thread, const Unit& unit) {
  FlowSink* sink = nullptr;
  for (Instrument* instrument : instruments_) {
    if (sink == nullptr) sink = instrument->sink(thread);
  }
  thread.row_.counts.add(drain_flow(unit, *thread.area_, thread.corrections_[&unit], sink));
  thread.corrections_.erase(&unit);
}

void Supervisor::drain_log(GuestThread& thread) {
  if (options_.codegen.functions == nullptr) return;
  read_log(thread, thread.area_->take_log(false));
}

void Supervisor::read_log(GuestThread& thread, Bytes records) {
  for (Instrument* instrument : instruments_) instrument->arrivals(thread, {records, thread.clock_origins_});
}

uint64_t Supervisor::clock(GuestThread& thread, size_t clock) {
  if (thread.clock_origins_.empty()) return counts(thread)[options_.codegen.clocks.at(clock).event];
  uint64_t now = thread.clock_origins_.at(clock);
  for (size_t i = 0; i < options_.codegen.slots_per_clock(); ++i) now -= thread.area_->clock_slot(clock + i);
  return now;
}

void Supervisor::set_deadline(GuestThread& thread, size_t clock, std::optional<uint64_t> value) {
  thread.deadlines_.at(clock) = value;
  if (!thread.space_) return;
  if (value) start_clocks(thread);
  if (thread.clock_origins_.empty()) return;
  // Its records are relative to the origin.
  drain_log(thread);
  const uint64_t now = this->clock(thread, clock);
  thread.area_->clock_slot(clock) = budget_until(value, now);
  thread.clock_origins_[clock] = now + budget_until(value, now);
}

void Supervisor::start_clocks(GuestThread& thread) {
  AddressSpace& space = *thread.space_;
  if (!space.codegen().clocks.empty()) return;
  space.set_codegen(options_.codegen);
  while (!space.units().empty()) retire(space, *space.units().back(), false);
  for (GuestThread* other : space.threads()) {
    if (!other->inside_) set_clocks(*other);
  }
}

// Sets the clocks of a thread that is outside, if its address space has them and it has none yet.
void Supervisor::set_clocks(GuestThread& thread) {
  const std::vector<ClockOptions>& clocks = thread.space_->codegen().clocks;
  if (clocks.size() == thread.clock_origins_.size()) return;
  for (size_t clock = 0; clock < clocks.size(); ++clock) {
    // Nothing is left in its counters: it is new here, or every unit that it has run in is retired.
    const uint64_t now = thread.row_.counts[clocks[clock].event];
    std::fill_n(&thread.area_->clock_slot(clock), options_.codegen.slots_per_clock(), 0);
    thread.area_->clock_slot(clock) = budget_until(thread.deadlines_[clock], now);
    thread.clock_origins_.push_back(now + thread.area_->clock_slot(clock));
  }
}

// Advances the first `clocks` of a thread's clocks, as their gates would.
void Supervisor::charge(GuestThread& thread, const SoftwareCounts& counts, int64_t times, size_t clocks) const {
  for (size_t clock = 0; clock < std::min(clocks, thread.clock_origins_.size()); ++clock) {
    thread.area_->clock_slot(clock) -= counts[options_.codegen.clocks[clock].event] * times;
  }
}

// For a system call that is going to be made again.
void Supervisor::take_back_instruction(GuestThread& thread, Address address) {
  const auto [unit, block] = find_code(thread, address, BranchKind::jump, Request::block);
  if (unit == nullptr) return;
  const NodeId body = unit->graph().body_after(block);
  --thread.corrections_[unit][{body, 0}];
  ++thread.corrections_[unit][{body, 1}];
  charge(thread, counts_of(Flow::plain), -1);
}

}  // namespace tally::pmu::translate
