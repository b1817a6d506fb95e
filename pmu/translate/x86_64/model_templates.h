// The code that feeds the model of caches and branch prediction.
//
// Most accesses are to the most recent line of their set, and most branches find their predictor saturated, so they
// change nothing. A *check* in line tests for that. If it fails, a *stub* out of line calls a routine of
// model_runtime.inc, which does the rest. Leaving a check out where it is sure to pass therefore changes no count, and
// the counts do not depend on how the code was cut into blocks.
#pragma once

#include <vector>

#include "pmu/tracing/cache_geometry.h"
#include "pmu/translate/x86_64/memory_access.h"

namespace tally::pmu::translate {

struct ModelOptions {
  bool caches = false;
  bool branches = false;
  CacheGeometry geometry;

  bool any() const { return caches || branches; }
};

// All that its stub is made from.
struct ModelCheck {
  enum Kind : uint8_t { fetch, data, first_range, second_range, direction, target };

  Kind kind = fetch;
  std::optional<Reg> scratch;  // the register that is borrowed meanwhile
  bool holds_flags = false;    // so is the one in which the flags are kept
  uint32_t field = 0;          // of its branch to the stub, which comes back just after it
  uint32_t detail = 0;         // see model_runtime.inc
  MemoryOperand operand;       // or else:
  Address address;
};

// What the model must see of one instruction, before it runs.
struct ModelWork {
  std::array<Address, 2> lines;  // to fetch; 0 for none
  MemoryAccesses accesses;
  bool predicts_target = false;

  bool is_empty() const { return !lines[0] && !lines[1] && accesses.count == 0 && !predicts_target; }
};

// Leaves out what the model does not see, and puts each operand that has a segment at a fixed address.
MemoryAccesses modelled_accesses(const MemoryAccesses& accesses);
// Whether the model can tell where that indirect branch will go.
bool has_predictable_target(const Instruction& instruction);
bool is_repeated_string(Bytes code);
// True only for common instructions that neither read nor write a flag.
bool ignores_flags(const Instruction& instruction);

// Each function appends the checks that it has emitted to `checks`.
class ModelTemplates {
 public:
  // What these and their stubs can add for one instruction.
  static constexpr uint32_t most_bytes = 1024;

  ModelTemplates(Assembler& out, const CacheGeometry& geometry, std::vector<ModelCheck>& checks)
      : out_(out), geometry_(geometry), checks_(checks) {}

  // With `keeps_flags`, flags that have been saved stay so for the next call, which must come before they are used.
  // The code before an indirect branch reads its target first. If that faults, no register has changed.
  void emit_before(const Instruction& instruction, const ModelWork& work, bool flags_are_dead, bool keeps_flags);
  // Only when a rep instruction is over is it known how far it went.
  void emit_after(const ModelWork& work);
  // In place of emit_conditional_jump(). The flags are given for the two ways on.
  uint32_t emit_predicted_jump(const Instruction& jump, bool patchable, bool dead_if_taken, bool dead_if_not);
  // `counters` is the offset of the site's two.
  void emit_stub(const ModelCheck& check, uint32_t counters);

 private:
  void borrow(const MemoryAccesses& accesses, bool needs_register);
  void save_flags(bool to_slot);
  void give_back(bool keeps_flags = false);
  void add_check(ModelCheck check, std::optional<Condition> fails_if);
  void check_fetch(Address line);
  void check_data(const MemoryAccess& access);
  void check_direction(const Instruction& jump, bool taken, bool flags_are_dead);
  void emit_restamping(const ModelCheck& check);
  void copy_target(const Instruction& branch);
  MemoryOperand recent_fetch(Address line) const;
  uint32_t short_tag(Address line) const;

  Assembler& out_;
  const CacheGeometry& geometry_;
  std::vector<ModelCheck>& checks_;
  unsigned turn_ = 0;
  // What is borrowed now.
  std::optional<Reg> scratch_;
  enum class Flags : uint8_t { free, in_register, in_slot } flags_ = Flags::free;
};

}  // namespace tally::pmu::translate
