// The program's own tracing relations. The kernel knows nothing of them: its one tracer of every thread is Tally.
#pragma once

#include <map>

#include "pmu/tracing/software_counts.h"
#include "pmu/translate/supervisor/guest_thread.h"
#include "pmu/virtual/ptrace/debug_registers.h"
#include "pmu/virtual/ptrace/seccomp_filters.h"

namespace tally::pmu::vpmu {

using translate::GuestThread;

// One of the stops of ptrace(2).
struct PtraceStop {
  enum Kind : uint8_t { signal, group, call_entry, call_exit, seccomp, event };

  Kind kind = signal;
  int code = 0;  // the wait status, without its low byte
  siginfo_t info{};
};

struct Tracee {
  // The request that last resumed it.
  enum class Mode : uint8_t { run, to_call, step, emulate, emulate_step };
  // What comes next. The kernel can have several stops where Tally has one, and each of them has a phase.
  enum class Phase : uint8_t { running, entry, filter, call, inside_call, vfork_done, exit, between, ending };
  // An instruction that is being stepped.
  struct Step {
    Address pc;
    SoftwareCounts counts;
    bool is_branch = false;
  };

  GuestThread* thread = nullptr;  // null once it has gone
  GuestThread* tracer = nullptr;  // null after a detach
  int id = 0;                     // in the tracer's namespace
  bool is_seized = false;
  bool is_tracers_child = false;  // so the kernel will report its death
  uint64_t options = 0;

  std::optional<PtraceStop> stop;
  std::optional<int> news;  // a wait status that the tracer has yet to take
  uint64_t message = 0;

  Mode mode = Mode::run;
  Phase phase = Phase::running;
  bool is_at_real_signal = false;  // the kernel has it stopped for a signal, so one can be delivered in its place
  std::optional<siginfo_t> to_deliver;
  Address sp_at_resume;
  std::optional<Step> step;

  Syscall call;
  uint64_t clone_flags = 0;
  bool is_call_emulated = false;
  bool is_in_vfork = false;

  bool wants_interrupt = false;
  bool is_listening = false;
  int job_stop = 0;  // the signal by which its process counts as stopped, even if the tracer has it run on
  bool has_job_news = false;
  bool expects_job_stop = false;

  DebugRegisters debug;
  std::optional<Address> passes_breakpoint_at;
  SeccompFilters filters;
  std::optional<FilterRequest> new_filter;

  bool is_traced_by(Pid process) const { return tracer != nullptr && tracer->task().pid() == process; }
  bool is_stepping() const { return mode == Mode::step || mode == Mode::emulate_step; }
  bool has_option(uint64_t option) const { return tracer != nullptr && (options & option) != 0; }
};

// By GuestThread::number(). A thread stays after a detach, and after its death until its tracer has been told.
using Tracees = std::map<size_t, Tracee>;

}  // namespace tally::pmu::vpmu
