#include "pmu/virtual/guest_services.h"

#include <algorithm>

#include "pmu/virtual/perf_calls.h"
#include "pmu/virtual/ptrace/ptrace_service.h"

namespace tally::pmu::vpmu {
namespace {

// A debugger's single steps run natively, where only the totals can follow them. Anything more than counting keeps the
// smaller emulation of ptrace, which refuses such requests.
bool only_counts(const Job& job) {
  const auto needs_cache = [](const events::Event& event) {
    return event.program || (event.portable && events::is_modelled(*event.portable));
  };
  return !job.records() && !job.software.needs_translation() && std::ranges::none_of(job.events, needs_cache);
}

class Services final : public GuestServices {
 public:
  Services(translate::Supervisor& supervisor, const Job& job) : supervisor_(supervisor), pmu_(supervisor, {}) {
    supervisor.add(std::make_unique<PerfCalls>(pmu_, std::nullopt));
    supervisor.add(pmu_);
    if (only_counts(job)) ptrace_ = &PtraceService::add_to(supervisor);
  }

  void carry_on(const translate::ThreadEvent& event) override {
    ptrace_ != nullptr ? ptrace_->carry_on(event) : supervisor_.carry_on(event);
  }
  void describe(Measurement& measurement) const override {
    std::ranges::copy(pmu_.notes(), std::back_inserter(measurement.notes));
  }

 private:
  translate::Supervisor& supervisor_;
  Pmu pmu_;
  PtraceService* ptrace_ = nullptr;
};

}  // namespace

std::unique_ptr<GuestServices> make_guest_services(translate::Supervisor& supervisor, const Job& job) {
  return std::make_unique<Services>(supervisor, job);
}

}  // namespace tally::pmu::vpmu
