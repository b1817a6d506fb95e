// What a translated program gets in place of the kernel's own, in any mode of the translate engine: hardware counters,
// which would count translated code, and ptrace, which the kernel has given to Tally.
#pragma once

#include "pmu/engine.h"
#include "pmu/translate/supervisor/supervisor.h"

namespace tally::pmu::vpmu {

class GuestServices {
 public:
  virtual ~GuestServices() = default;

  // In place of Supervisor::carry_on(), for a run that has no controller.
  virtual void carry_on(const translate::ThreadEvent& event) = 0;
  virtual void describe(Measurement& measurement) const = 0;
};

// Before the launch.
std::unique_ptr<GuestServices> make_guest_services(translate::Supervisor& supervisor, const Job& job);

}  // namespace tally::pmu::vpmu
