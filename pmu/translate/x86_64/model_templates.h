// The code that feeds the model of caches and branch prediction.
//
// A *check* in line deals with what is usual: it stamps a line that is in its first-level cache, or finds that a
// branch leaves its predictor as it is. If it fails, a *stub* out of line does the rest, or calls a routine of
// model_runtime.inc for that.
#pragma once

#include <vector>

#include "pmu/translate/x86_64/model_work.h"

namespace tally::pmu::translate {

// The shape of a first-level cache's entries. See model_layout.h.
struct FirstLevelTable {
  static FirstLevelTable for_code(const CacheGeometry& geometry);
  static FirstLevelTable for_data(const CacheGeometry& geometry);

  uint32_t home_of(Address address) const { return entries + (static_cast<uint32_t>(address.value) >> shift & mask); }

  uint32_t entries;
  uint32_t sets;
  uint32_t ways;
  uint8_t shift;
  uint32_t mask;
};

// All that its stub is made from.
struct ModelCheck {
  enum Kind : uint8_t { fetch, data, first_range, second_range, direction, target };

  Kind kind = fetch;
  bool holds_flags = false;  // rax is borrowed for them meanwhile
  bool is_step = false;      // it has only found that the access is not in the last one's line
  uint8_t rest = 0;          // the bytes of the check after its branch to the stub, which the stub passes over
  uint32_t field = 0;        // of that branch
  uint32_t detail = 0;       // the size of an access, or the offset of a predictor's entries
  MemoryOperand operand;     // or else:
  Address address;
};

// Each function appends the checks that it has emitted to `checks`.
class ModelTemplates {
 public:
  // What these and their stubs can add for one instruction.
  static constexpr uint32_t most_bytes = 1024;

  ModelTemplates(Assembler& out, const CacheGeometry& geometry, std::vector<ModelCheck>& checks);

  void begin_block();
  // With `keeps_flags`, flags that have been saved stay so for the next call, which must come before they are used.
  // The code before an indirect branch reads its target first. If that faults, no check has run.
  void emit_before(const Instruction& instruction, const ModelWork& work, bool flags_are_dead, bool keeps_flags);
  // Takes back the registers that were lent. And only when a rep instruction is over is it known how far it went.
  void emit_after(const ModelWork& work);
  // In place of emit_conditional_jump(). The flags are given for both ways on.
  uint32_t emit_predicted_jump(const Instruction& jump, bool patchable, bool flags_are_dead);
  // `counters` is the offset of the site's two.
  void emit_stub(const ModelCheck& check, uint32_t counters, bool clocks_mispredictions);

 private:
  void save_flags(bool to_slot);
  void restore_flags();
  void add_check(ModelCheck check, std::optional<Condition> fails_if);
  void stamp(const MemoryOperand& entry, bool& is_used);
  void check_fetch(Address line);
  void check_data(const ModelAccess& modelled);
  void load_address(const ModelCheck& check);
  MemoryOperand compare_with_home(const ModelCheck& check);
  void copy_target(const Instruction& branch);
  void call_routine(const ModelCheck& check, uint32_t counters);

  Assembler& out_;
  uint32_t line_;
  FirstLevelTable code_;
  FirstLevelTable data_;
  std::vector<ModelCheck>& checks_;
  ModelRegisters registers_{out_};
  // Whether a line of each cache may have the present stamp. One step of the stamp serves both.
  bool code_has_stamp_ = true;
  bool data_has_stamp_ = true;
  enum class Flags : uint8_t { free, in_register, in_slot } flags_ = Flags::free;
};

}  // namespace tally::pmu::translate
