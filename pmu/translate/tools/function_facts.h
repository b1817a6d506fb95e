#pragma once

#include <cstdint>
#include <vector>

#include "core/trace/trace.h"

namespace tally::pmu::translate {

// What a function does to the thread's stack, besides calling and returning.
enum class StackRole : uint8_t {
  none,
  switches,           // suspends its stack and continues on another, as swapcontext does
  calls_scheduler,    // suspends a goroutine, and calls a function that never returns on the thread's own stack
  resumes_goroutine,  // jumps into a goroutine
  ends_goroutine,
  moves_goroutine,  // copies a goroutine's stack to a larger or smaller one
};

// A jump that may leave its function.
struct TailCall {
  trace::FrameId site{};
  trace::FrameId callee{};  // none if the jump is indirect, or goes through a stub
};

struct FunctionFacts {
  trace::FrameId frame{};            // if there is a recorder
  bool is_stub = false;              // of a procedure linkage table
  bool is_generated = false;         // a JIT's function, or a whole mapping of code that has no names
  bool is_own = false;               // it is in the project's own source, if that is asked
  std::vector<TailCall> tail_calls;  // if it is own
  StackRole role = StackRole::none;
  std::vector<uint32_t> regions;  // the numbers of those that name it
};

// By the number that the log of calls gives each function.
using Functions = std::vector<FunctionFacts>;

}  // namespace tally::pmu::translate
