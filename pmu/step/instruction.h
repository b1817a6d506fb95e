// The little that stepping must know of an instruction. It shares no decoder with the translate engine, so that one
// can be the oracle for the other.
#pragma once

#include "core/process/task.h"
#include "pmu/tracing/region_markers.h"
#include "pmu/tracing/software_counts.h"

namespace tally::pmu::step {

struct Instruction {
  Flow flow = Flow::plain;
  bool taken = false;  // whether a conditional jump will jump, given the registers
  enum class Special {
    none,
    system_call,
    repeats,          // a rep string instruction: a step is one iteration
    traps,            // raises SIGTRAP: on x86 once it has retired, on Arm without retiring
    pushes_flags,     // would store the trap flag that we step with
    exclusive_load,   // a step clears the exclusive monitor,
    exclusive_store,  // so this could never succeed
  } special = Special::none;
  std::optional<RegionMarker> marker;
};

// The instruction at the pc of a stopped task.
Instruction next_instruction(process::Task& task);

// Hides from one thread the side effects that stepping has on this architecture.
class StepDisguise {
 public:
  // True if it has performed the instruction itself, which must then not be stepped.
  bool before_step(process::Task& task, const Instruction& instruction);
  void after_step(process::Task& task, const Instruction& instruction);

 private:
  std::array<uint8_t, 16> exclusive_value_{};
};

}  // namespace tally::pmu::step
