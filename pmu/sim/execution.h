// Where the simulator's true events come from. A program is wrapped in an ELF file and single-stepped for three rounds.
// The first two must be the same instruction for instruction, and then stand for every round but the last, so that a
// run of any length costs the same.
#pragma once

#include "pmu/sim/scenarios.h"
#include "pmu/tracing/software_counts.h"

namespace tally::pmu::sim {

struct Activity {
  SoftwareCounts counts;
  std::array<uint64_t, occasion_count> occasions{};

  uint64_t& operator[](Occasion occasion) { return occasions[static_cast<size_t>(occasion)]; }
  uint64_t operator[](Occasion occasion) const { return occasions[static_cast<size_t>(occasion)]; }
  void add(const Activity& other);
  // The kernel runs in it.
  bool leaves_user_mode() const { return (*this)[Occasion::system_call] + (*this)[Occasion::page_fault] != 0; }
};

// One instruction.
struct Retirement {
  uint64_t offset = 0;  // in the program's image
  Activity activity;
  uint64_t rounds_left = 0;  // in the program's register, afterwards
};

struct Round {
  std::vector<Retirement> instructions;
  Activity total;
};

struct Execution {
  Round usual;  // as it ran with two rounds left
  Round last;   // up to and including the `stop` call
};

// Each program is stepped once in the life of this process. Throws if its rounds differ.
const Execution& execution_of(const counters::Program& program);

// Every instruction of the body, with no short cut.
std::vector<Retirement> step_through(const counters::Program& program);

}  // namespace tally::pmu::sim
