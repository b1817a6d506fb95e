#include "pmu/translate/supervisor/clocks.h"

#include <algorithm>

namespace tally::pmu::translate {
namespace {

// More than any run, and with a zero top byte, which is how a clock's gate tells that it is not negative.
constexpr uint64_t endless_budget = uint64_t{1} << 55;

uint64_t budget_until(std::optional<uint64_t> deadline, uint64_t now) {
  return deadline ? std::min(*deadline - std::min(*deadline, now), endless_budget) : endless_budget;
}

}  // namespace

void Clocks::start(GuestThread& thread) {
  if (thread.space().codegen().clocks.empty()) return;
  State& state = states_[thread];
  for (size_t clock = state.origins.size(); clock < codegen_.clocks.size(); ++clock) {
    const uint64_t now = thread.row().counts[codegen_.clocks[clock].event];
    std::fill_n(&thread.area().clock(clock), codegen_.slots_per_clock(), 0);
    thread.area().clock(clock) = budget_until(state.deadlines[clock], now);
    ModelArea(thread.area().data()).drive_clock(clock, codegen_.clocks[clock].event);
    state.origins.push_back(now + thread.area().clock(clock));
  }
}

uint64_t Clocks::read(const GuestThread& thread, size_t clock) {
  uint64_t now = states_[thread].origins.at(clock);
  for (size_t part = 0; part < codegen_.slots_per_clock(); ++part) now -= thread.area().clock(clock + part);
  return now;
}

int64_t Clocks::budget(const GuestThread& thread, size_t clock) const {
  const auto left = static_cast<int64_t>(thread.area().clock(clock));
  return is_modelled(codegen_.clocks[clock].event) ? left : std::max<int64_t>(left, 0);
}

void Clocks::charge(const GuestThread& thread, const SoftwareCounts& counts, int64_t times, size_t clocks) {
  if (codegen_.clocks.empty()) return;
  for (size_t clock = std::min(clocks, states_[thread].origins.size()); clock-- > 0;) {
    thread.area().clock(clock) -= counts[codegen_.clocks[clock].event] * times;
  }
}

void Clocks::set_deadline(const GuestThread& thread, size_t clock, std::optional<uint64_t> value) {
  State& state = states_[thread];
  state.deadlines.at(clock) = value;
  if (state.origins.empty()) return;
  const uint64_t now = read(thread, clock);
  thread.area().clock(clock) = budget_until(value, now);
  state.origins[clock] = now + budget_until(value, now);
}

bool Clocks::has_deadline(const GuestThread& thread) {
  return std::ranges::any_of(states_[thread].deadlines, &std::optional<uint64_t>::has_value);
}

}  // namespace tally::pmu::translate
