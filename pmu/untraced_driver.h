#pragma once

#include "pmu/observer.h"

namespace tally::pmu {

// Runs a target with no tracer, for observers that need only to know when it starts and ends.
class UntracedDriver final : public Driver {
 public:
  int run(const Target& target, Observer& observer) override;
};

}  // namespace tally::pmu
