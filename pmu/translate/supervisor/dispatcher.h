// Sends threads into the code cache, and takes them out of it.
#pragma once

#include "pmu/tracing/interrupted_wait.h"
#include "pmu/translate/code/position.h"
#include "pmu/translate/supervisor/probes.h"
#include "pmu/translate/supervisor/throttle.h"

namespace tally::pmu::translate {

// Where a stopped thread that is inside stands, or would stand at `pc`.
Position position_of(GuestThread& thread, Address pc);
inline Position position_of(GuestThread& thread) { return position_of(thread, thread.task().registers().pc()); }

class Dispatcher {
 public:
  Dispatcher(RunContext& run, Clocks& clocks, Counters& counters, CodeCache& cache, Probes& probes,
             SignalThrottle& throttle)
      : run_(run), clocks_(clocks), counters_(counters), cache_(cache), probes_(probes), throttle_(throttle) {}

  // Runs a thread that is outside on from its pc. One that an interceptor holds is parked instead.
  void enter(GuestThread& thread);
  void unpark(GuestThread& thread);
  // Runs it from a place in the cache. The caller has seen to its corrections and clocks. `past_lead` is for a
  // place in a system call's template, for which the models have lent the program their registers.
  void run_at(GuestThread& thread, const Unit& unit, uint32_t cache_offset, bool past_lead = false);
  // Runs it from a node of a block, past the ones before.
  void run_from(GuestThread& thread, const Unit& unit, NodeId node);
  // Runs a body, or the prefix of it that is at `cache_offset`, without the body's gates.
  void run_body(GuestThread& thread, const Unit& unit, NodeId body, uint32_t cache_offset);
  // Resumes it as it stands.
  void let_run(GuestThread& thread, process::Resume how = process::Resume::run);
  // There is nothing to translate at the pc. If the CPU agrees, the program gets its signal as it would have.
  void try_natively(GuestThread& thread);

  // At a boundary or a trap: gives the thread the program's registers, and corrects its counts for the part of the
  // block that it has not run. False if the position's unit may have been dropped, and must not be used again.
  bool leave(GuestThread& thread, const Position& position);
  // Likewise between two nodes' flows, where the caller knows the pc.
  void leave_between_blocks(GuestThread& thread);
  // For a thread that will run no more, wherever it is.
  void take_out(GuestThread& thread, Address pc);

  // Asks a running thread to come out at its next boundary.
  void interrupt(GuestThread& thread);
  bool take_interrupt(const GuestThread& thread) { return std::exchange(states_[thread].interrupt_asked, false); }
  bool should_come_out(const GuestThread& thread);

  // Where the thread was last resumed, and how.
  struct Resumed {
    Address at;
    bool natively = false;
    bool stepping_itself = false;
    long restarted_call = -1;
    bool to_restart = false;  // natively, up to the entry to a call that the kernel restarts
    bool for_tracer = false;  // by Supervisor::step_natively()
  };
  Resumed& last_resumed(const GuestThread& thread) { return states_[thread].resumed; }
  // The thread that was last sent into a cache, if it lives.
  GuestThread* last_entered() const { return last_entered_; }
  // The clock whose deadline is at the end of the prefix that the thread is running. Leaving clears it.
  std::optional<size_t>& deadline_ahead(const GuestThread& thread) { return states_[thread].deadline_ahead; }
  // At a call's entry. If it is a wait that a wakeup has broken, it will be ended when its first timeout is due.
  void note_call(GuestThread& thread, const process::Registers& call, bool is_new = true);
  InterruptedWait& timed_wait(const GuestThread& thread) { return states_[thread].timed_wait; }

  void inherit(const GuestThread& child, const GuestThread& parent);
  void program_loaded(const GuestThread& thread);
  void forget(const GuestThread& thread);

 private:
  struct State {
    Resumed resumed;
    AreaRegister area_register;
    InterruptedWait timed_wait;
    std::optional<size_t> deadline_ahead;
    bool interrupt_asked = false;
    bool is_parked = false;
  };

  void restart_syscall(GuestThread& thread);

  RunContext& run_;
  Clocks& clocks_;
  Counters& counters_;
  CodeCache& cache_;
  Probes& probes_;
  SignalThrottle& throttle_;
  PerThread<State> states_;
  GuestThread* last_entered_ = nullptr;
};

}  // namespace tally::pmu::translate
