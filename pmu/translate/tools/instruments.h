// Samples with no skid.
#pragma once

#include "pmu/translate/supervisor/supervisor.h"

namespace tally::pmu::translate {

// Records each thread's stack just before the instruction that is its Nth event, its 2Nth, and so on.
class Sampler final : public Instrument {
 public:
  // Adds a clock for each of job.events[indices].
  Sampler(const Job& job, std::span<const size_t> indices, SupervisorOptions& options);

  void begins(GuestThread& thread, GuestThread* parent) override;
  void ends(GuestThread& thread) override;
  bool deadline(GuestThread& thread, size_t clock) override;

 private:
  struct Sampled {
    size_t event;
    uint64_t period;
    PerThread<uint64_t> deadlines;
  };

  Recorder& recorder_;
  std::map<size_t, Sampled> by_clock_;
};

}  // namespace tally::pmu::translate
