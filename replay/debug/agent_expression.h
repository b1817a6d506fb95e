// gdb compiles a breakpoint's condition to bytecode for a stack machine, so that the server can evaluate it. The
// appendix "The GDB Agent Expression Mechanism" of its manual defines that machine.
#pragma once

#include <functional>
#include <optional>

#include "core/types.h"

namespace tally::replay {

struct AgentTarget {
  std::function<std::optional<uint64_t>(size_t number)> read_register;
  std::function<bool(Address, std::span<uint8_t>)> read_memory;
};

// Nothing if it reads what is not there, divides by zero, is malformed, or uses an operation for tracepoints.
std::optional<uint64_t> evaluate_agent_expression(Bytes code, const AgentTarget& target);

}  // namespace tally::replay
