#pragma once

#include "pmu/ptrace/breakpoints.h"
#include "pmu/ptrace/loader_hook.h"
#include "pmu/tracing/interrupted_wait.h"
#include "pmu/tracing/native_thread.h"
#include "pmu/tracing/resumption.h"
#include "pmu/tracing/signal_delay.h"
#include "pmu/tracing/timer_throttle.h"
#include "pmu/tracing/trap_action.h"

namespace tally::pmu::ptrace {

class Handover;
struct TracedThread;

// Why a process stops at every system call, and not just where our filter says. They pass through fork and exec.
struct ReasonsToStop {
  bool other_filter = false;          // its verdict can override ours, but the stop at a call's entry comes before both
  bool socket_timeouts = false;       // see interrupted_wait.h
  std::set<uint64_t> writable_files;  // the inodes of files with breakpoints that it has opened for writing

  bool any() const { return other_filter || socket_timeouts || !writable_files.empty(); }
};

// What the threads of one address space share.
struct TracedSpace {
  Breakpoints breakpoints;
  ReasonsToStop reasons;
  std::optional<LoaderHook> hook;   // only where no filter reports mappings
  bool loading = false;             // the loader is at work, so every system call is looked at
  std::set<TracedThread*> threads;  // those that we expect to hear from
};

// A thread that runs natively.
struct TracedThread final : NativeThread {
  TracedThread(process::Task& stopped, std::shared_ptr<TracedSpace> shared)
      : traced(stopped), space(std::move(shared)) {}

  process::Task& task() override { return traced; }
  process::Registers registers() override;
  std::optional<Address> previous_instruction() override;
  std::optional<std::vector<AddressRange>> remapped() override { return remapped_ranges; }
  void add_probe(Address address) override;
  void remove_probe(Address address) override;
  bool ask_for_inline_events(bool urgent) override;

  // Moves the thread from a breakpoint's slot to the same point in the program, for a signal handler to see.
  void leave_slot();
  // An interrupt overtakes a pending signal, and those that we caused must not be left behind. If there is one, this
  // resumes the thread, which stops for it at once.
  bool runs_on_to_own_signal();
  // Undoes all that we have done to its registers and its signal mask.
  void stand_clear();
  // Whether it is in a slot, and a step or a few would complete the instruction there.
  bool can_finish_slot();
  // Whether it must be resumed by a step.
  bool needs_step();
  // Asks the other threads of its space to stop before they run any more of the program.
  void interrupt_others();

  process::Task& traced;
  std::shared_ptr<TracedSpace> space;
  std::shared_ptr<TrapAction> trap_action = std::make_shared<TrapAction>();
  Handover* handover = nullptr;
  Resumption resumption;
  SignalDelay delay;
  TimerThrottle throttle;
  InterruptedWait wait;
  std::optional<long> syscall;  // the one that it is in, if we are to see its exit
  bool at_syscall = false;      // registers() is to point at the system call instruction, and not past it
  std::optional<process::Registers> followed_call;  // at its entry, if the CodeFollower is to see its exit
  std::optional<std::vector<AddressRange>> remapped_ranges;
  std::optional<Address> sp_at_delivery;
  bool stepping = false;  // it was resumed by a step, whose trap may be still to come
  bool stepped = false;   // this stop is that trap
  bool takes_probes = true;
  bool is_vfork_child = false;
  bool left_asleep = false;  // we are leaving, and have not woken it to say so
  bool ended = false;        // observers have been told so
};

}  // namespace tally::pmu::ptrace
