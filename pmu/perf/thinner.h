#pragma once

#include <cstdint>

namespace tally::pmu::perf {

// Adaptive sampling for one event: keeps ever fewer of its samples as the trace fills its budget. The kernel's period
// stays as it is, because a change would not reach the threads that have inherited the event.
class Thinner {
 public:
  // With a budget of 0, every sample is kept.
  explicit Thinner(uint64_t budget) : budget_(budget) {}

  // How many samples this one stands for; 0 to drop it.
  uint64_t admit(uint64_t trace_size);
  // How many times longer the period now is.
  uint64_t factor() const { return uint64_t{1} << doublings_; }

 private:
  uint64_t budget_;
  unsigned doublings_ = 0;
  uint64_t seen_ = 0;
  uint64_t stride_ = 1;
  uint64_t waiting_ = 0;
  uint64_t random_ = 1;
};

}  // namespace tally::pmu::perf
