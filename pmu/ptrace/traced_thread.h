#pragma once

#include "pmu/observer.h"
#include "pmu/ptrace/breakpoints.h"
#include "pmu/ptrace/loader_hook.h"
#include "pmu/tracing/resumption.h"
#include "pmu/tracing/signal_delay.h"
#include "pmu/tracing/trap_action.h"

namespace tally::pmu::ptrace {

// What the threads of one address space share.
struct TracedSpace {
  Breakpoints breakpoints;
  std::optional<LoaderHook> hook;  // only where no filter reports mappings
  bool loading = false;            // the loader is at work, so every system call is looked at
};

// A thread that runs natively.
struct TracedThread final : Thread {
  TracedThread(process::Task& stopped, std::shared_ptr<TracedSpace> shared)
      : traced(stopped), space(std::move(shared)) {}

  process::Task& task() override { return traced; }
  process::Registers registers() override;
  std::optional<Address> previous_instruction() override;
  void add_probe(Address address) override;
  void remove_probe(Address address) override;

  // Moves the thread from a breakpoint's slot to the same point in the program, for a signal handler to see.
  void leave_slot();
  // Whether it is in a slot, and a step or a few would complete the instruction there.
  bool can_finish_slot();
  // Whether it must be resumed by a step.
  bool needs_step();

  process::Task& traced;
  std::shared_ptr<TracedSpace> space;
  std::shared_ptr<TrapAction> trap_action = std::make_shared<TrapAction>();
  Resumption resumption;
  SignalDelay delay;
  std::optional<long> syscall;  // the one that it is in, if we are to see its exit
  bool at_syscall = false;      // registers() is to point at the system call instruction, and not past it
  bool code_may_change = false;
  std::optional<Address> sp_at_delivery;
  bool stepping = false;  // it was resumed by a step, whose trap may be still to come
  bool stepped = false;   // this stop is that trap
  bool takes_probes = true;
  bool ended = false;
};

}  // namespace tally::pmu::ptrace
