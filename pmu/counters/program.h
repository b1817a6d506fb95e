// Code with a marked body, which is all that a counter is to see.
//
// A program is position-independent machine code, called with the address of its Arguments. It makes the `start`
// system call, runs its body `rounds` times, and makes the `stop` call. Those two calls turn counters on and off, or
// stop for a tracer, so that no compiled code is ever counted.
#pragma once

#include <array>

#include "core/types.h"

namespace tally::pmu::counters {

struct Program {
  Bytes image;  // mapped executable in this process
  size_t entry = 0;
  uint64_t rounds = 1;       // at least 1
  bool needs_pages = false;  // one that has never been touched, for each round
};

// By DWARF number: the register in which the body counts its rounds down.
inline constexpr size_t rounds_register = 9;

// The assembly files know this layout.
struct Arguments {
  struct Call {
    uint64_t number = 0;
    uint64_t first = 0;
    uint64_t second = 0;
  };
  using CpuSet = std::array<uint64_t, 128>;

  uint64_t rounds = 0;
  Call start;
  Call stop;
  uint64_t pages = 0;
  uint64_t page_size = 0;
  uint64_t shared = 0;  // for locked instructions
  std::array<uint64_t, 22> scratch{};
  std::array<CpuSet, 2> cpus{};  // to move between
};
static_assert(offsetof(Arguments, pages) == 56 && offsetof(Arguments, scratch) == 80 &&
              offsetof(Arguments, cpus) == 256);

}  // namespace tally::pmu::counters
