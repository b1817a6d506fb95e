#include <algorithm>

#include "pmu/engines.h"
#include "pmu/translate/tools/instruction_profile.h"
#include "pmu/translate/tools/instruments.h"
#include "pmu/translate/tools/marked_regions.h"
#include "pmu/translate/tools/memory_events.h"
#include "pmu/translate/tools/path_profile.h"
#include "pmu/translate/tools/takeover.h"
#include "pmu/virtual/guest_services.h"

namespace tally::pmu {
namespace {

using Exact = SoftwareSettings::Exact;

class TranslateMeter final : public Meter, private Driver {
 public:
  TranslateMeter(const Job& job, std::vector<size_t> indices, const translate::CodegenOptions& codegen)
      : job_(job), indices_(std::move(indices)) {
    options_.codegen = codegen;
    translate::prepare_for_events(job, indices_, options_.codegen);
    options_.use_cache = job.software.use_cache;
  }

  Interest interest() const override { return {.code = job_.recorder != nullptr}; }
  Driver* driver() override { return this; }
  Successor* successor(Observer& observer) override {
    services_ = vpmu::make_guest_services(takeover_.emplace(options_, observer).supervisor(), job_);
    return &*takeover_;
  }

  void read(Measurement& measurement) override {
    if (takeover_) {
      takeover_->describe(measurement);
      return services_->describe(measurement);
    }
    const std::vector<SoftwareThread> threads(supervisor_->rows().begin(), supervisor_->rows().end());
    report_software_counts(job_, indices_, threads, measurement);
    supervisor_->describe(measurement);
    if (options_.codegen.model.caches) measurement.conditions["model"] = to_string(options_.codegen.model.geometry);
    services_->describe(measurement);
    if (instructions_) instructions_->describe(measurement);
    if (paths_) paths_->describe(measurement);
    regions_.report(job_, indices_, measurement);
    if (job_.software.controller != nullptr) job_.software.controller->describe(measurement);
  }

 private:
  int run(const Target& target, Observer& observer) override {
    process::Command command = target.command;
    if (job_.software.controller != nullptr) job_.software.controller->prepare(options_, command);
    observers_.add(observer);
    const std::vector<translate::Instrument*> instruments = make_instruments();
    options_.codegen.model.by_instruction = instructions_.has_value();
    supervisor_.emplace(options_, observers_);
    for (translate::Instrument* instrument : instruments) supervisor_->add(*instrument);
    services_ = vpmu::make_guest_services(*supervisor_, job_);

    supervisor_->launch(std::move(command));
    if (job_.software.controller != nullptr) return job_.software.controller->control(*supervisor_);
    while (const auto event = supervisor_->wait()) services_->carry_on(*event);
    return supervisor_->exit_status();
  }

  std::vector<translate::Instrument*> make_instruments() {
    const Exact exact = job_.recorder != nullptr ? job_.software.exact : Exact::no;
    std::vector<translate::Instrument*> instruments;
    if (exact == Exact::no && job_.recorder != nullptr && !indices_.empty()) {
      instruments.push_back(&sampler_.emplace(job_, indices_, options_));
    }
    if (exact >= Exact::lines || !job_.software.regions.empty()) {
      instruments.push_back(&paths_.emplace(job_, indices_, options_, tables_));
      marked_regions_.add(*paths_);
      observers_.add(*paths_);
    }
    if (exact != Exact::no) {
      instruments.push_back(&instructions_.emplace(job_, tables_));
      marked_regions_.add(*instructions_);
    }
    instruments.push_back(&marked_regions_);
    return instruments;
  }

  const Job& job_;
  std::vector<size_t> indices_;
  translate::SupervisorOptions options_;
  Observers observers_;
  RegionTotals regions_;
  translate::RegionTables tables_{regions_};
  translate::MarkedRegions marked_regions_{tables_};
  std::optional<translate::Sampler> sampler_;
  std::optional<translate::InstructionProfile> instructions_;
  std::optional<translate::PathProfile> paths_;
  std::optional<translate::Supervisor> supervisor_;
  std::optional<translate::Takeover> takeover_;
  std::unique_ptr<vpmu::GuestServices> services_;
};

class TranslateEngine final : public Engine {
 public:
  TranslateEngine(translate::DecodeFunction decode_rare, translate::AccessFunction find_accesses)
      : codegen_{.decode_rare = decode_rare, .find_accesses = find_accesses} {}

  std::string_view name() const override { return "translate"; }
  bool is_software() const override { return true; }
  bool serves_software_settings() const override { return true; }
  Offer offer(const Job& job, size_t index) const override {
    return translate::refusal_to_model(job, index, codegen_).value_or(offer_in_software(job, index));
  }
  std::unique_ptr<Meter> meter(const Job& job, std::vector<size_t> indices) const override {
    return std::make_unique<TranslateMeter>(job, std::move(indices), codegen_);
  }

 private:
  translate::CodegenOptions codegen_;
};

}  // namespace

std::unique_ptr<Engine> make_translate_engine(translate::DecodeFunction decode_rare,
                                              translate::AccessFunction find_accesses) {
  return std::make_unique<TranslateEngine>(decode_rare, find_accesses);
}

}  // namespace tally::pmu
