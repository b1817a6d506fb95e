#include "pmu/translate/x86_64/inline_instruments.h"

namespace tally::pmu::translate {
namespace {

class PathHash final : public InlineInstrument {
 public:
  std::string_view name() const override { return "path hash"; }
  bool applies_to(const Instruction& instruction) const override { return is_conditional(instruction.op); }

  void emit_before(Assembler& out, const Instruction& jump, uint32_t place) const override {
    mix(out, place + jump.length - 1);
  }
  void emit_after(Assembler& out, const Instruction& jump, uint32_t place) const override {
    mix(out, place + jump.length);
  }
  void emit_at_target(Assembler& out, uint32_t place) const override { mix(out, place); }

 private:
  // hash = 5 * hash + a constant for the place, by way of rcx and lea.
  static void mix(Assembler& out, uint32_t place) {
    const auto constant = static_cast<int32_t>((place + 1) * TALLY_TARGET_HASH);
    out.store(slot(TALLY_SPILL_RCX), Reg::rcx);
    out.load(Reg::rcx, slot(TALLY_PATH_HASH));
    out.load_address(Reg::rcx, {.base = Reg::rcx, .index = Reg::rcx, .scale = 2, .displacement = constant});
    out.store(slot(TALLY_PATH_HASH), Reg::rcx);
    out.load(Reg::rcx, slot(TALLY_SPILL_RCX));
  }
};

}  // namespace

const InlineInstrument& path_hash_instrument() {
  static const PathHash instrument;
  return instrument;
}

}  // namespace tally::pmu::translate
