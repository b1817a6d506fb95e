// From an address in a cache back to the program's own state.
#pragma once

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
  bool is_in(NodeKind kind) const { return node != no_node && (*this)->kind == kind; }
  // In the program's own instructions or their templates, as opposed to counters and the like.
  bool is_in_body() const { return !trapping && (is_in(NodeKind::body) || is_in(NodeKind::prefix)); }
};

// `unit` is the one whose arena holds `pc`, or null.
Position locate(Unit* unit, const ThreadArea& area, Address pc);

// Whether the thread is between two of the program's instructions, with none of its registers spilled.
bool is_boundary(const Position& position);

// Whether the code there is the start of one of the program's instructions, other than a system call.
bool starts_instruction(const Position& position);

// Whether the next instruction has been reported by a probe, and can be run without waiting in the kernel.
bool owes_instruction(const Position& position);

// Whether the thread is in the template of a system call that it has yet to make. Stepping it on could block.
bool is_before_system_call(const Position& position);

// For a thread that has faulted in the middle of the code for an instruction, or that is before a system call: puts its
// registers and `position` back to the start of that instruction. False if it is not in such code.
bool roll_back(Position& position, const ThreadArea& area, process::Registers& registers);

// For a return that has faulted in writing to the stack, which the program's own would not do: where it can go on.
std::optional<Address> way_past_unwritable_stack(const Position& position);

// The instruction that was run last, just after one that touched memory.
std::optional<Address> instruction_before(const Position& position);

struct Departure {
  Address pc;  // 0 between nodes' flows, where it is not known
  SoftwareCounts not_run;
  size_t clocks_charged = 0;  // these first few clocks include `not_run`
  bool past_probe = false;    // of the instruction at `pc`
  Op unfinished = Op::plain;  // the instruction before `pc`, if finish_instruction() must do the rest of its template
};

// Takes the thread out of the flow. At a boundary or a trap the result is a state to go on from; elsewhere, as for a
// thread that was killed, only the counts are right.
Departure depart(const Position& position, FlowCorrections& corrections);

}  // namespace tally::pmu::translate
