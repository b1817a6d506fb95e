#include "pmu/engines.h"
#include "pmu/sampler/recorder.h"
#include "pmu/step/stepper.h"

namespace tally::pmu {
namespace {

class StepMeter final : public Meter {
 public:
  StepMeter(const Job& job, std::vector<size_t> indices) : job_(job), indices_(std::move(indices)) {
    if (job.recorder != nullptr) stepper_.look_back(std::bind_front(&StepMeter::sample, this));
  }

  Interest interest() const override { return {.code = job_.recorder != nullptr}; }
  Driver* driver() override { return &stepper_; }
  void read(Measurement& measurement) override {
    report_software_counts(job_, indices_, stepper_.threads(), measurement);
    stepper_.regions().report(job_, indices_, measurement);
  }

 private:
  void sample(Thread& before, const SoftwareCounts& added, const SoftwareCounts& total) const {
    for (const size_t index : indices_) {
      const events::Portable event = *job_.events[index].portable;
      const uint64_t period = index < job_.periods.size() ? job_.periods[index] : 1;
      if (added[event] != 0 && total[event] % period == 0) job_.recorder->record(before, {index, period});
    }
  }

  const Job& job_;
  std::vector<size_t> indices_;
  step::Stepper stepper_;
};

class StepEngine final : public Engine {
 public:
  std::string_view name() const override { return "step"; }
  bool is_software() const override { return true; }
  Offer offer(const Job& job, size_t index) const override {
    const std::optional<events::Portable> event = job.events[index].portable;
    if (!event || !events::is_modelled(*event)) return offer_in_software(job, index);
    return Offer::none("the step engine models no caches or branches", "use the translate engine, on x86-64");
  }
  std::unique_ptr<Meter> meter(const Job& job, std::vector<size_t> indices) const override {
    return std::make_unique<StepMeter>(job, std::move(indices));
  }
};

}  // namespace

std::unique_ptr<Engine> make_step_engine() { return std::make_unique<StepEngine>(); }

}  // namespace tally::pmu
