#pragma once

#include <memory>

#include "pmu/observer.h"

namespace tally::pmu::ptrace {

// Acts at times of its own choosing, on the thread that traces, and so may interrupt the program's threads.
class Ticker {
 public:
  virtual ~Ticker() = default;

  // By monotonic_now().
  virtual uint64_t next_tick() const = 0;
  virtual void tick() = 0;
  // At the stop for any interrupt. Another kind of stop may have taken the place of that.
  virtual void interrupted(Thread& thread) = 0;
};

std::unique_ptr<Driver> make_ticking_driver(Ticker& ticker);

}  // namespace tally::pmu::ptrace
