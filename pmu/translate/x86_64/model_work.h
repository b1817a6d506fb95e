// What the model of caches and branch prediction must see of each instruction.
//
// An access to the line that was used last changes nothing in the model. Leaving out a check where that is sure to be
// so therefore changes no count, and the counts do not depend on how the code was cut into blocks.
#pragma once

#include "pmu/tracing/cache_geometry.h"
#include "pmu/translate/x86_64/model_registers.h"

namespace tally::pmu::translate {

struct ModelOptions {
  bool caches = false;
  bool branches = false;
  // Whether misses are counted for each instruction. It is slower, as those counters are seldom in the real caches.
  bool by_instruction = true;
  CacheGeometry geometry;

  bool any() const { return caches || branches; }
};

struct ModelAccess {
  // From the last access, whose check has left its offset in its line in address_scratch.
  struct Step {
    int32_t distance = 0;
    bool may_pass_end = true;  // it ends later than that one
  };

  MemoryAccess access;
  std::optional<Step> step;  // if it is likely to be in the same line
};

// For one instruction, before it runs.
struct ModelWork {
  std::array<Address, 2> lines;  // to fetch; 0 for none
  std::array<ModelAccess, 2> slots;
  size_t count = 0;
  bool predicts_target = false;
  RegisterUse registers;              // to lend
  bool names_stamp_register = false;  // as the operand of an indirect branch, whose template fetches it

  std::span<const ModelAccess> accesses() const { return std::span(slots).first(count); }
  bool has_checks() const { return lines[0] || lines[1] || count != 0 || predicts_target; }
  bool is_empty() const { return !has_checks() && ((registers.needed | registers.changed) & model_registers) == 0; }
};

// Goes through the plain instructions and the branch of one block, in order.
class ModelPlanner {
 public:
  explicit ModelPlanner(const ModelOptions& options) : options_(options) {}

  // One that is not `seen` gets no checks. The instruments of one that is `instrumented` get all the registers.
  ModelWork plan(const Instruction& instruction, const MemoryAccesses& accesses, bool seen, bool instrumented);

 private:
  void add_access(ModelWork& work, const MemoryAccess& access);
  void note_effects(const Instruction& instruction, RegisterUse registers);

  const ModelOptions& options_;
  Address last_line_;
  // In terms of the registers as they are now, if it can be.
  std::optional<MemoryAccess> last_access_;
  bool has_offset_ = false;  // whether address_scratch still has its offset
};

bool is_repeated_string(Bytes code);
// True only for common instructions that neither read nor write a flag.
bool ignores_flags(const Instruction& instruction);

}  // namespace tally::pmu::translate
