// A signal is delivered only to a thread that is outside, so the kernel builds the frame that it would have natively.
// A thread that is caught in the middle of Tally's own code is first stepped on to a boundary or, for a fault, rolled
// back. The signal is held meanwhile. Interrupts take a thread out in the same way.
#pragma once

#include "pmu/translate/supervisor/dispatcher.h"
#include "pmu/translate/supervisor/event_logs.h"
#include "pmu/translate/supervisor/interceptors/trap_actions.h"

namespace tally::pmu::translate {

class Signals {
 public:
  Signals(RunContext& run, const TrapActions& trap_actions, Counters& counters, CodeCache& cache, Probes& probes,
          EventLogs& event_logs, SignalThrottle& throttle, Dispatcher& dispatcher)
      : run_(run),
        trap_actions_(trap_actions),
        counters_(counters),
        cache_(cache),
        probes_(probes),
        event_logs_(event_logs),
        throttle_(throttle),
        dispatcher_(dispatcher) {}

  // The two kinds of stop.
  void on_signal(GuestThread& thread);
  void on_interrupt(GuestThread& thread);

  // For a thread that is stopped for a `signal` event.
  void deliver(GuestThread& thread, int signal);
  // The thread is being resumed with no signal.
  void note_resumed(const GuestThread& thread);
  // See Supervisor::send().
  void send(GuestThread& thread, const siginfo_t& info) { post(thread, {.info = info, .is_reported = true}); }
  // Likewise, but it gives an event.
  void raise(GuestThread& thread, const siginfo_t& info) { post(thread, {info}); }
  void note_handler_entered(GuestThread& thread);
  void note_handler_returned(GuestThread& thread);

  // Runs the instruction at the pc of a thread that is outside, at its own address, and then enters the cache.
  void step_in_place(GuestThread& thread);
  // The supervisor has done the work of an instruction, so it owes the trap if the program is single-stepping itself.
  void note_emulated(GuestThread& thread);
  // For a thread that is inside: steps it on to a boundary, where it leaves the cache and enters it anew.
  void bring_out(GuestThread& thread) { settle(thread); }
  bool is_stepping(const GuestThread& thread) { return states_[thread].mask_before_steps.has_value(); }
  // At any other stop, which the steps may have run into.
  void end_steps(GuestThread& thread);
  void forget(const GuestThread& thread) { states_.erase(thread); }

 private:
  struct HeldSignal {
    siginfo_t info;
    std::optional<Address> previous_instruction;
    bool is_reported = false;  // so it gives no event
    bool names_pc = false;     // si_addr is to be the program's pc
  };
  struct State {
    std::optional<uint64_t> mask_before_steps;
    std::vector<HeldSignal> held;  // until the steps end
    std::vector<HeldSignal> sent;  // on their way to the thread from the supervisor
    std::optional<process::Registers> at_delivery;
    std::optional<Address> in_place;  // the instruction that is being stepped there
    bool alignment_check_is_off = false;
    bool is_offered = false;  // it is stopped for a signal that has been reported
  };

  void on_step(GuestThread& thread, const siginfo_t& info);
  void end_step_in_place(GuestThread& thread, bool owes_trap);
  bool absorb_fault(GuestThread& thread, Position position, const siginfo_t& info);
  void pass_unreadable_guard(GuestThread& thread, const Position& position);
  void settle(GuestThread& thread);
  void hold_signals(GuestThread& thread);
  void step(GuestThread& thread);
  void repair_trap_action(GuestThread& thread);
  void restore_alignment_check(GuestThread& thread);
  void post(GuestThread& thread, const HeldSignal& signal);
  void offer(GuestThread& thread, const HeldSignal& signal);
  void after_delivery(GuestThread& thread, const process::Registers& before);

  RunContext& run_;
  const TrapActions& trap_actions_;
  Counters& counters_;
  CodeCache& cache_;
  Probes& probes_;
  EventLogs& event_logs_;
  SignalThrottle& throttle_;
  Dispatcher& dispatcher_;
  PerThread<State> states_;
};

}  // namespace tally::pmu::translate
