#pragma once

#include "core/process/tracer.h"
#include "pmu/tracing/region_markers.h"
#include "pmu/translate/code/flow.h"

namespace tally::pmu::translate {

class GuestThread;

// Takes measurements from a Supervisor, unseen by whatever steers it. Threads are stopped, with the program's
// registers.
class Instrument {
 public:
  virtual ~Instrument() = default;

  // Before a thread's first instruction, and after each exec. `parent` is set for a new thread only.
  virtual void begins(GuestThread& /*thread*/, GuestThread* /*parent*/) {}
  // Once for each begins(), with the counts up to date. The registers may be lost.
  virtual void ends(GuestThread& /*thread*/) {}
  // Returns whether the clock is this instrument's, in which case it has moved the deadline. The clock of a
  // modelled event may be past it, by the misses of the instruction at the pc.
  virtual bool deadline(GuestThread& /*thread*/, size_t /*clock*/) { return false; }
  // Each stop of a thread that is_traced(), before the supervisor deals with it. The thread may be in a cache.
  virtual void stopped(GuestThread& /*thread*/, const process::Stop& /*stop*/) {}
  // The marker has been counted.
  virtual void marker(GuestThread& /*thread*/, RegionMarker /*marker*/) {}
  // It has come out for Supervisor::interrupt().
  virtual void interrupted(GuestThread& /*thread*/) {}

  // With CodegenOptions::functions: the next part of a thread's log. The thread may be in a cache.
  virtual void arrivals(GuestThread& /*thread*/, const ArrivalLog& /*log*/) {}
  // The log is read up to these two moments.
  virtual void handler_entered(GuestThread& /*thread*/) {}
  virtual void handler_left(GuestThread& /*thread*/) {}

  // Where else a thread's counts are to go, block by block, if anywhere.
  virtual FlowSink* sink(GuestThread& /*thread*/) { return nullptr; }
};

}  // namespace tally::pmu::translate
