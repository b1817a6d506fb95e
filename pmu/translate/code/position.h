// From an address in a cache back to the program's own state.
#pragma once

#include "core/process/registers.h"
#include "pmu/translate/code/flow.h"

namespace tally::pmu::translate {

struct Position {
  Unit* unit = nullptr;   // null in the runtime
  NodeId node = no_node;  // none in a routine that nodes share
  uint32_t offset = 0;    // in the node
  bool trapping = false;  // on the way from the node to the supervisor

  // An offset in a body that says that the supervisor has run its last instruction.
  static constexpr uint32_t past_last = UINT32_MAX;

  const Node& operator*() const { return unit->graph()[node]; }
  const Node* operator->() const { return &**this; }
};

// `unit` is the one whose arena holds `pc`, or null.
Position locate(Unit* unit, const ThreadArea& area, Address pc);

// Whether the thread is between two of the program's instructions, with none of its registers spilled.
bool is_boundary(const Position& position);

// Whether the next instruction has been announced by a probe, and can be run without waiting in the kernel.
bool owes_instruction(const Position& position);

// After a fault in the middle of the template for a body's last instruction, undoes the template. False if the thread
// is not in one.
bool roll_back(Position& position, const ThreadArea& area, process::Registers& registers);

// The instruction that was run last, just after one that touched memory.
std::optional<Address> instruction_before(const Position& position);

struct Departure {
  Address pc;  // 0 between nodes' flows, where it is not known
  SoftwareCounts not_run;
  size_t clocks_charged = 0;  // these first few clocks include `not_run`
  bool past_probe = false;    // of the instruction at `pc`
};

// Takes the thread out of the flow. At a boundary or a trap the result is a state to go on from; elsewhere, as for a
// thread that was killed, only the counts are right.
Departure depart(const Position& position, FlowCorrections& corrections);

}  // namespace tally::pmu::translate
