// What ptrace reads and writes in a stopped tracee, as far as that depends on the architecture.
#pragma once

#include "pmu/virtual/ptrace/tracee.h"

namespace tally::pmu::vpmu {

struct PtraceRequest {
  GuestThread& tracer;
  long number;
  uint64_t address;
  uint64_t data;

  // The call's result, once the value is at `data`.
  template <typename Value>
  int64_t give(const Value& value) const {
    return tracer.task().memory().write_value({data}, value) ? 0 : -EFAULT;
  }
};

// The result of a request that concerns registers; nothing for any other.
std::optional<int64_t> serve_registers(Tracee& tracee, const PtraceRequest& request);
// Passes on a request whose `data` points to `size` bytes, which the kernel reads or writes.
int64_t forward_request(const Tracee& tracee, const PtraceRequest& request, size_t size, bool is_output);

// Nothing if the next instruction has to run from the cache, since Tally does its work or sees to its effects.
std::optional<Tracee::Step> plan_step(GuestThread& thread);
void set_syscall_number(process::Registers& registers, long number);
// The flag that lets one instruction pass a breakpoint of the debug registers.
bool passes_breakpoint(const process::Registers& registers);
void set_passes_breakpoint(process::Registers& registers);

}  // namespace tally::pmu::vpmu
