#include "pmu/sim/faulty_counter.h"

#include <algorithm>

namespace tally::pmu::sim {
namespace {

constexpr unsigned carry_bit = 31;

}  // namespace

uint64_t Dice::roll() {
  uint64_t mixed = state_ += 0x9e3779b97f4a7c15;
  mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
  mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
  return mixed ^ (mixed >> 31);
}

FaultyCounter::FaultyCounter(const CounterFaults& faults, uint64_t seed) : faults_(faults), dice_(seed) {
  if (faults.drop_event_one_in != 0) until_drop_ = dice_.between(0, faults.drop_event_one_in - 1);
  arm();
}

bool FaultyCounter::set_period(uint64_t period) {
  if (period > INT64_MAX || (period != 0 && period < faults_.minimum_period)) return false;
  const bool put_off = faults_.late_period_change && period_ != 0 && period != 0;
  period_ = period;
  if (put_off) return true;
  fold();
  left_ = 0;
  arm();
  return true;
}

// As x86_perf_event_set_period() does it: the limits change what is armed, but not what is left.
void FaultyCounter::arm() {
  const int64_t longest_countdown = (int64_t{1} << (faults_.writable_bits - 1)) - 1;
  const int64_t period = period_ == 0 ? longest_countdown : static_cast<int64_t>(period_);
  if (left_ <= -period) left_ = period;
  if (left_ <= 0) left_ += period;
  armed_ = std::max<uint64_t>(std::clamp<int64_t>(left_, faults_.shortest_countdown, longest_countdown),
                              faults_.minimum_period);
  skid_ = dice_.between(faults_.least_skid, faults_.most_skid);
  if (faults_.rare_skid_one_in != 0 && dice_.roll() % faults_.rare_skid_one_in == 0) skid_ = faults_.rare_skid;
  losing_ = faults_.lose_interrupt_one_in != 0 && dice_.roll() % faults_.lose_interrupt_one_in == 0;
}

void FaultyCounter::fold() {
  count_ += seen_;
  left_ -= static_cast<int64_t>(seen_);
  seen_ = 0;
}

void FaultyCounter::interrupt() {
  if (faults_.xen_zero_rewrite && seen_ == armed_) ++seen_;
  fold();
  miscount(faults_.error_per_interrupt);
  arm();
  throttled_ = ++interrupts_this_tick_ == faults_.throttle_after;
}

uint64_t FaultyCounter::until_interrupt() const {
  if (period_ == 0 || faults_.dead || throttled_ || losing_ || faults_.interrupt_waits_for_kernel) return never;
  return armed_ + skid_ - seen_;
}

void FaultyCounter::count(uint64_t events) {
  if (faults_.bad_carry && (period_ == 0 || seen_ + events < armed_)) {
    const uint64_t before = seen_ - armed_;
    count_ += (((before + events) >> carry_bit) - (before >> carry_bit)) << carry_bit;
  }
  seen_ += events;
}

FaultyCounter::Progress FaultyCounter::advance(uint64_t events) {
  if (faults_.dead || throttled_) return {events};
  for (uint64_t taken = 0; taken < events;) {
    if (until_drop_ == 0) {
      until_drop_ = faults_.drop_event_one_in - 1;
      ++taken;
      continue;
    }
    const uint64_t stretch = std::min({events - taken, until_drop_, until_interrupt()});
    count(stretch);
    taken += stretch;
    if (until_drop_ != never) until_drop_ -= stretch;
    if (until_interrupt() == 0) {
      interrupt();
      return {taken, true};
    }
  }
  return {events};
}

bool FaultyCounter::enter_kernel() {
  if (seen_ < armed_) return false;
  if (period_ != 0 && !losing_ && !faults_.drops_interrupt_in_kernel) {
    interrupt();
    return true;
  }
  fold();
  arm();
  return false;
}

void FaultyCounter::miscount(int64_t error) {
  if (!faults_.dead) count_ += std::max(error, -static_cast<int64_t>(read()));
}

void FaultyCounter::timer_tick() {
  interrupts_this_tick_ = 0;
  throttled_ = false;
}

}  // namespace tally::pmu::sim
