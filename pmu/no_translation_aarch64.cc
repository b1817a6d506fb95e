// The translate engine on an architecture that it cannot translate.
#include "core/error.h"
#include "pmu/engines.h"

namespace tally::pmu {
namespace {

class AbsentTranslateEngine final : public Engine {
 public:
  std::string_view name() const override { return "translate"; }
  bool is_software() const override { return true; }
  bool serves_software_settings() const override { return true; }
  Offer offer(const Job& job, size_t index) const override {
    return job.events[index].portable ? Offer::none(reason, remedy) : Offer::none();
  }
  std::unique_ptr<Meter> meter(const Job& /*job*/, std::vector<size_t> /*indices*/) const override {
    throw Error(reason, remedy);
  }

 private:
  static constexpr const char* reason = "the translate engine runs on x86-64 only";
  static constexpr const char* remedy = "count with --engine perf or step";
};

}  // namespace

translate::Decoded translate::decode_by_zydis(Bytes /*code*/) { return {}; }
translate::MemoryAccesses translate::accesses_by_zydis(const Instruction& /*instruction*/) { return {}; }

std::unique_ptr<Engine> make_translate_engine(translate::DecodeFunction /*decode_rare*/,
                                              translate::AccessFunction /*find_accesses*/) {
  return std::make_unique<AbsentTranslateEngine>();
}

}  // namespace tally::pmu
