// The little that stepping must know of an instruction. It shares no decoder with the translate engine, so that one
// can be the oracle for the other. Only memory_use() is common to both, and the tests hold that against Zydis.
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
    pops_flags,       // can set the trap flag for the program's own use
    exclusive_load,   // a step clears the exclusive monitor,
    exclusive_store,  // so this could never succeed
  } special = Special::none;
  std::optional<RegionMarker> marker;
  MemoryUse memory;
};

// The instruction at the pc of a stopped task.
Instruction next_instruction(process::Task& task);

// Hides from one thread the side effects that stepping has on this architecture.
class StepDisguise {
 public:
  // True if it has performed the instruction itself, which must then not be stepped.
  bool before_step(process::Task& task, const Instruction& instruction);
  void after_step(process::Task& task, const Instruction& instruction);
  // At a stop that no step has led to, such as the exit from a system call or the start of a handler.
  void after_kernel(process::Task& task);
  // Whether the program has asked for a trap after each instruction too.
  bool traps_itself() const { return traps_itself_; }
  // At any stop that a step has led to, whether or not the instruction has run.
  void mend_flags(process::Task& task) const;

 private:
  std::array<uint8_t, 16> exclusive_value_{};
  bool traps_itself_ = false;
};

}  // namespace tally::pmu::step
