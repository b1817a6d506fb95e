#include "pmu/sim/faulty_counter.h"

#include <doctest/doctest.h>

#include <initializer_list>

namespace tally::pmu::sim {
namespace {

constexpr CounterFaults xen_without_skid{.most_skid = 0, .xen_zero_rewrite = true};

// Returns the number of interrupts.
uint64_t feed(FaultyCounter& counter, uint64_t events) {
  uint64_t interrupts = 0;
  while (events != 0) {
    const FaultyCounter::Progress progress = counter.advance(events);
    events -= progress.events;
    interrupts += progress.interrupted ? 1 : 0;
  }
  return interrupts;
}

uint64_t count_of(const CounterFaults& faults, uint64_t period, uint64_t events) {
  FaultyCounter counter(faults);
  REQUIRE(counter.set_period(period));
  feed(counter, events);
  return counter.read();
}

}  // namespace

TEST_CASE("Xen adds one for each overflow that does not skid") {
  CHECK(count_of(xen_without_skid, 100, 99) == 99);
  CHECK(count_of(xen_without_skid, 100, 100) == 101);
  CHECK(count_of(xen_without_skid, 100, 1000) == 1010);
  CHECK(count_of(xen_without_skid, 100, 10'000) == 10'101);
  CHECK(count_of({.least_skid = 1, .xen_zero_rewrite = true}, 100, 1000) == 1000);
  CHECK(count_of(xen_without_skid, 0, 10'000) == 10'000);
}

TEST_CASE("each of Xen's phantom events shortens the next period") {
  Dice dice(1);
  for (int i = 0; i < 500; ++i) {
    const uint64_t period = dice.between(3, 300);
    const uint64_t events = dice.between(1, 20'000);
    CHECK(count_of(xen_without_skid, period, events) == events + (events - 1) / (period - 1));
  }
}

TEST_CASE("rr's test for Xen reads 500 on a healthy counter, and 501 under Xen") {
  for (const bool xen : {false, true}) {
    FaultyCounter counter({.least_skid = 5, .xen_zero_rewrite = xen});
    counter.set_period(499);
    feed(counter, 7);
    counter.reset();
    feed(counter, 1);
    counter.set_period(499);
    feed(counter, 499);
    CHECK(counter.enter_kernel());
    CHECK(counter.read() == (xen ? 501 : 500));
  }
}

TEST_CASE("a healthy counter is exact and interrupts once a period, however its events are divided") {
  Dice dice(2);
  for (uint64_t seed = 0; seed < 200; ++seed) {
    const uint64_t period = dice.between(30, 500);
    FaultyCounter counter({}, seed);
    counter.set_period(period);
    uint64_t events = 0, interrupts = 0;
    for (int stretch = 0; stretch < 50; ++stretch) {
      const uint64_t more = dice.between(0, 400);
      events += more;
      interrupts += feed(counter, more);
    }
    interrupts += counter.enter_kernel() ? 1 : 0;
    CHECK(counter.read() == events);
    CHECK(interrupts == events / period);
  }
}

TEST_CASE("dropped events, throttling and the minimum period follow their parameters") {
  CHECK(count_of({.drop_event_one_in = 1000}, 0, 50'000) == 49'950);
  CHECK(count_of({.most_skid = 0, .throttle_after = 4}, 100, 50'000) == 400);
  CHECK(!FaultyCounter({.minimum_period = 32}).set_period(31));
}

}  // namespace tally::pmu::sim
