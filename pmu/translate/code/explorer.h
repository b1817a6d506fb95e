// Finds the code to translate in one batch. Each stop costs as much as translating a few hundred instructions, so it
// follows direct jumps and return sites from the missing address, which tends to cover one function. A
// sparing request costs no stop, so it leaves out the targets of forward conditional jumps.
#pragma once

#include "pmu/translate/code/unit.h"

namespace tally::pmu::translate {

struct Batch {
  // Consecutive instructions.
  struct Run {
    uint32_t source;
    uint32_t first;  // index into `instructions`
    uint32_t count;
  };
  // An address at which a block must start.
  struct Leader {
    uint32_t source;
    bool counted;  // some jump to it cannot be a free edge
  };

  std::vector<Decoded> instructions;
  std::vector<Run> runs;        // by address, which keeps the compiler's layout
  std::vector<Leader> leaders;  // by address, each once
};

// Tells whether two addresses are in one function, when arrivals are logged.
class FunctionBounds {
 public:
  FunctionBounds(const Unit& unit, Pid pid) : unit_(unit), pid_(pid) {}

  bool separate(uint32_t from, int64_t to) {
    return unit_.codegen().functions != nullptr && !function(from).range.contains(unit_.range().begin + to);
  }
  const FunctionMap::Function& function(uint32_t source) {
    const Address address = unit_.address_of(source);
    if (!last_.range.contains(address)) last_ = unit_.codegen().functions->function_at(pid_, address);
    return last_;
  }

 private:
  const Unit& unit_;
  Pid pid_;
  FunctionMap::Function last_;
};

class Explorer {
 public:
  Explorer(Unit& unit, Pid pid) : unit_(unit), bounds_(unit, pid) {}

  // The result is valid until the next exploration on this thread.
  const Batch& explore(const Request& request);

 private:
  void explore_run(uint32_t source);
  void note_jump(uint32_t from, const Decoded& jump);

  Unit& unit_;
  FunctionBounds bounds_;
  bool sparing_ = false;
};

}  // namespace tally::pmu::translate
