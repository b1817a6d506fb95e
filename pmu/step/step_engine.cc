#include "pmu/engines.h"
#include "pmu/step/stepper.h"

namespace tally::pmu {
namespace {

class StepMeter final : public Meter {
 public:
  StepMeter(const Job& job, std::vector<size_t> indices) : job_(job), indices_(std::move(indices)) {}

  Driver* driver() override { return &stepper_; }
  void read(Measurement& measurement) override {
    report_software_counts(job_, indices_, stepper_.threads(), measurement);
  }

 private:
  const Job& job_;
  std::vector<size_t> indices_;
  step::Stepper stepper_;
};

class StepEngine final : public Engine {
 public:
  std::string_view name() const override { return "step"; }
  bool is_software() const override { return true; }
  Offer offer(const Job& job, size_t index) const override { return offer_in_software(job, index); }
  std::unique_ptr<Meter> meter(const Job& job, std::vector<size_t> indices) const override {
    return std::make_unique<StepMeter>(job, std::move(indices));
  }
};

}  // namespace

std::unique_ptr<Engine> make_step_engine() { return std::make_unique<StepEngine>(); }

}  // namespace tally::pmu
