// From a thread's counters to its counts. node.h explains why the counters suffice.
#pragma once

#include <map>

#include "pmu/translate/code/thread_area.h"
#include "pmu/translate/code/unit.h"

namespace tally::pmu::translate {

// The supervisor breaks the conservation of flow whenever it takes a thread out of the middle of a block, as for a
// signal, or puts one in. This holds, by node and instruction number, how many more times it has put the thread in than
// taken it out. For a node with a counter, it holds what to add to that.
using FlowCorrections = std::map<std::pair<NodeId, unsigned>, uint64_t>;

// Hears how often each block ran. Arithmetic wraps, here and in the corrections: only sums are meaningful.
class FlowSink {
 public:
  virtual ~FlowSink() = default;

  // The body's instructions from number `first` on were run `times` more times.
  virtual void executed(const Unit& unit, const Node& body, unsigned first, uint64_t times) = 0;
  // The conditional jump that ends it was not taken `times` more times.
  virtual void fell_through(const Unit& unit, const Node& body, uint64_t times) = 0;
  // Calls whose edges are not free led to `source` `times` more times. Not reported for changeable code.
  virtual void called(const Unit& unit, uint32_t source, uint64_t times) = 0;
  // The misses of the instruction at `source` have added this to the modelled events.
  virtual void missed(const Unit& /*unit*/, uint32_t /*source*/, const SoftwareCounts& /*counts*/) {}
  // A probe that does not stop was passed `times` more times.
  virtual void probed(const Unit& /*unit*/, uint32_t /*source*/, uint64_t /*times*/) {}
};

// Returns what the thread has run in `unit` since the last time, and zeroes its counters. It must not be in the unit.
SoftwareCounts drain_flow(const Unit& unit, const ThreadArea& area, const FlowCorrections& corrections,
                          std::span<FlowSink* const> sinks);

}  // namespace tally::pmu::translate
