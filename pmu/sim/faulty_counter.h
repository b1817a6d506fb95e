// One hardware counter with the kernel's driver on top, and whatever is wrong with either. True events go in; readings
// and overflow interrupts come out. It runs nothing itself, so anything that counts exactly can drive it:
//
//     counter.set_period(1000);
//     run the program for at most counter.until_interrupt() events, and say how many: counter.advance(events);
//     wherever the program stops for another reason: counter.enter_kernel();
#pragma once

#include <cstdint>

namespace tally::pmu::sim {

// A `*_one_in` of 0 means never.
struct CounterFaults {
  // Each interrupt comes a random number of events late, in this range.
  uint64_t least_skid = 0;
  uint64_t most_skid = 24;
  uint64_t rare_skid_one_in = 0;  // except for those that come this late, as on AMD Zen
  uint64_t rare_skid = 60'000;
  bool interrupt_waits_for_kernel = false;
  uint64_t lose_interrupt_one_in = 0;
  bool drops_interrupt_in_kernel = false;  // one that is still on its way when the program leaves user mode
  int64_t error_per_interrupt = 0;
  bool xen_zero_rewrite = false;  // a counter that reads exactly 0 at its interrupt is set to 1

  bool dead = false;
  uint64_t drop_event_one_in = 0;
  bool bad_carry = false;  // gains 2^31 whenever the low 31 bits of the register wrap, short of an overflow

  // Linux arms a counter, even one that only counts, at no more than half the range that it can write. That is 32 bits
  // on Arm, and on Intel without full-width writes.
  unsigned writable_bits = 48;
  int64_t shortest_countdown = 2;  // as Linux has it on x86
  uint64_t minimum_period = 1;
  bool late_period_change = false;  // a new period starts only after the next overflow
  uint64_t throttle_after = 0;      // interrupts in one timer tick; 0 for no limit
};

// A small seeded generator (SplitMix64), which gives the same numbers with every standard library.
class Dice {
 public:
  explicit Dice(uint64_t seed) : state_(seed) {}

  uint64_t roll();
  uint64_t between(uint64_t least, uint64_t most) { return least + roll() % (most - least + 1); }

 private:
  uint64_t state_;
};

class FaultyCounter {
 public:
  static constexpr uint64_t never = UINT64_MAX;

  // It starts at 0, with no interrupts. The same seed gives the same skids and losses.
  explicit FaultyCounter(const CounterFaults& faults, uint64_t seed = 1);

  // Starts a new countdown and leaves the count alone; 0 turns interrupts off. False if the period is too short.
  bool set_period(uint64_t period);
  // Zeroes the count. The countdown goes on.
  void reset() { count_ = -seen_; }
  uint64_t read() const { return count_ + seen_; }

  // How far below 0 the register started.
  uint64_t countdown() const { return armed_; }
  uint64_t remaining() const { return armed_ - seen_; }
  // The fewest true events after which an interrupt can arrive, or `never`.
  uint64_t until_interrupt() const;
  struct Progress {
    uint64_t events = 0;
    bool interrupted = false;
  };
  // Takes true events until an interrupt arrives or all are taken.
  Progress advance(uint64_t events);
  // The program leaves user mode, so an interrupt on its way skids no further. True if one arrives.
  bool enter_kernel();

  // Changes the count by events that never happened, or that it missed.
  void miscount(int64_t error);
  bool throttled() const { return throttled_; }
  void timer_tick();

 private:
  void arm();
  void fold();
  void interrupt();
  void count(uint64_t events);

  CounterFaults faults_;
  Dice dice_;
  uint64_t period_ = 0;
  int64_t left_ = 0;    // what the kernel believes remains of the period
  uint64_t armed_ = 0;  // the register started at minus this,
  uint64_t seen_ = 0;   // and has advanced by this
  uint64_t skid_ = 0;
  bool losing_ = false;
  uint64_t count_ = 0;
  uint64_t until_drop_ = never;
  uint64_t interrupts_this_tick_ = 0;
  bool throttled_ = false;
};

}  // namespace tally::pmu::sim
