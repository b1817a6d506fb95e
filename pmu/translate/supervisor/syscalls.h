// The program's own system calls. Most never stop. One that matters is made from outside the cache, and the thread
// stops again at its exit. It goes to the observers, then to the controller as an event, then through the interceptors,
// and last to the kernel; any of the last three can answer it.
#pragma once

#include "pmu/translate/supervisor/code_watch.h"
#include "pmu/translate/supervisor/signals.h"
#include "pmu/translate/supervisor/sparing_plan.h"

namespace tally::pmu::translate {

class Syscalls {
 public:
  Syscalls(RunContext& run, Counters& counters, CodeCache& cache, Probes& probes, SignalThrottle& throttle,
           Dispatcher& dispatcher, Signals& signals, CodeWatch& watch)
      : run_(run),
        counters_(counters),
        cache_(cache),
        probes_(probes),
        throttle_(throttle),
        dispatcher_(dispatcher),
        signals_(signals),
        watch_(watch) {}

  // The calls that matter whatever the controller asks for.
  std::vector<process::SeccompRule> must_stop() const;
  // For Tally's seccomp filter.
  std::vector<process::SeccompRule> rules() const;
  // Makes the calls that must be seen stop, even if another filter denies them.
  void watch_in(AddressSpace& space) const;

  // The two kinds of stop.
  void on_entry(GuestThread& thread, const Position& position);
  void on_exit(GuestThread& thread);
  // The thread is at the stop for a new child, inside a call that may not have stopped at its entry.
  void note_spawning(GuestThread& parent);
  // Lets a thread that is in a call go on with it.
  void proceed(GuestThread& thread);
  // For a thread that is outside, and before a 32-bit system call: the result, if the kernel is not to have the call.
  std::optional<int64_t> answer_legacy(GuestThread& thread);

  // These are as Supervisor describes them.
  void skip(GuestThread& thread, int64_t result);
  void undo(GuestThread& thread);
  void answer(GuestThread& thread, int64_t result);
  int64_t call(GuestThread& thread, const Syscall& call);

  void forget(const GuestThread& thread) { states_.erase(thread); }

 private:
  struct State {
    std::optional<process::Registers> at_entry;  // once the call has gone on from the controller
    bool is_reported = false;
    bool tells_observers = false;
  };

  bool is_reported(const process::Registers& call) const;
  void on_restart(GuestThread& thread);
  int64_t carry_out(GuestThread& thread, const SparingPlan& plan);
  bool must_see_exit(GuestThread& thread, const process::Registers& call);

  RunContext& run_;
  Counters& counters_;
  CodeCache& cache_;
  Probes& probes_;
  SignalThrottle& throttle_;
  Dispatcher& dispatcher_;
  Signals& signals_;
  CodeWatch& watch_;
  PerThread<State> states_;
};

}  // namespace tally::pmu::translate
