// The stops that translated code makes on purpose: for code that is missing or stale, at probes and deadlines, for a
// full log, and at instructions that it leaves to the supervisor.
#pragma once

#include "pmu/translate/supervisor/syscalls.h"

namespace tally::pmu::translate {

// What a thread was looking for when an indirect branch found no translation.
struct Miss {
  explicit Miss(const ThreadArea& area);

  Address target;
  BranchKind branch;
  Request::Need need;
};

class Traps {
 public:
  Traps(RunContext& run, Clocks& clocks, Counters& counters, CodeCache& cache, Probes& probes, Dispatcher& dispatcher,
        Signals& signals, Syscalls& syscalls)
      : run_(run),
        clocks_(clocks),
        counters_(counters),
        cache_(cache),
        probes_(probes),
        dispatcher_(dispatcher),
        signals_(signals),
        syscalls_(syscalls) {}

  // At the runtime's stop, and at an arena's.
  void on_miss(GuestThread& thread);
  void on_trap(GuestThread& thread, const Position& position);
  // Translates the code that a stub stands for. If that succeeds, the thread can go on at the stub's replacement
  // without leaving the flow.
  bool link_stub(GuestThread& thread, const Position& stub, bool sparing);

 private:
  void on_stub(GuestThread& thread, const Position& position);
  void on_missing_code(GuestThread& thread, Address target, BranchKind branch);
  void on_full_log(GuestThread& thread, const Position& position);
  void on_guard(GuestThread& thread, const Position& position);
  void on_probe(GuestThread& thread, const Position& position);
  void on_clock(GuestThread& thread, const Position& position);
  void on_deadline(GuestThread& thread, size_t clock);
  void on_special(GuestThread& thread, Position position);
  void on_undecodable(GuestThread& thread, const Position& position);
  void on_legacy_syscall(GuestThread& thread, const Position& position);

  RunContext& run_;
  Clocks& clocks_;
  Counters& counters_;
  CodeCache& cache_;
  Probes& probes_;
  Dispatcher& dispatcher_;
  Signals& signals_;
  Syscalls& syscalls_;
};

}  // namespace tally::pmu::translate
