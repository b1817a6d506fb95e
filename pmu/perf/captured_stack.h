// The stack of a sample, in the form that the Recorder unwinds.
#pragma once

#include "pmu/perf/records.h"
#include "pmu/sampler/recorder.h"

namespace tally::pmu::perf {

// A mapping, in the form that the Recorder takes.
process::MapEntry map_entry_of(const MapRecord& map);

// For sample_regs_user: the registers that unwinding may need.
uint64_t unwinding_registers(symbols::Architecture architecture = symbols::host_architecture);

struct CapturedStack {
  std::vector<uint64_t> kernel_chain;
  std::vector<uint64_t> user_chain;
  bool user_chain_complete = false;
  std::optional<symbols::DwarfRegisters> registers;
  std::vector<uint8_t> memory;

  // Replaces everything with what a record holds.
  void take(const SampleRecord& sample, const Layout& layout,
            symbols::Architecture architecture = symbols::host_architecture);
  // Takes the memory of a later peek, if the thread has not moved. The kernel's copy ends at 60 KB, or at the first
  // page that was never touched: often in the very buffer that the thread waits to fill.
  void deepen(CapturedStack peeked);
  // The result refers to this object.
  CapturedSample sample(Pid pid, Tid tid, const trace::Sample& columns) const;
};

// The stack of a thread that is blocked now, from /proc, which neither stops nor wakes it. Only the pc and the stack
// pointer can be had that way, so unwinding ends at the first frame that needs another register.
std::optional<CapturedStack> peek_blocked_stack(Tid tid);

}  // namespace tally::pmu::perf
