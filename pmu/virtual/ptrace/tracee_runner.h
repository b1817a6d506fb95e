// Turns the supervisor's events into the stops of ptrace(2), and runs a tracee on as its tracer asks.
#pragma once

#include <functional>

#include "pmu/tracing/thread_directory.h"
#include "pmu/translate/supervisor/supervisor.h"
#include "pmu/virtual/ptrace/tracer_waits.h"

namespace tally::pmu::vpmu {

class TraceeRunner {
 public:
  TraceeRunner(translate::Supervisor& supervisor, Tracees& tracees, ThreadDirectory& directory, TracerWaits& waits)
      : supervisor_(supervisor), tracees_(tracees), directory_(directory), waits_(waits) {}

  // It is called after each single step, once that has been counted.
  std::function<void(GuestThread&)> after_step;

  Tracee* find(const GuestThread& thread) const;
  Tracee& attach(GuestThread& thread, GuestThread& tracer, bool is_seized, uint64_t options);
  void detach(Tracee& tracee, int signal);
  // For a tracee that is stopped. `signal` is the one that the request passes.
  void resume(Tracee& tracee, Tracee::Mode mode, int signal);
  void listen(Tracee& tracee);
  static void interrupt(Tracee& tracee);

  // In place of Supervisor::carry_on().
  void handle(Tracee& tracee, const translate::ThreadEvent& event);
  // Likewise, when Tally has done an instruction's work or, with `fault`, has refused to.
  void finish_instruction(Tracee& tracee, const std::optional<siginfo_t>& fault);
  // See Instrument::stopped().
  static void note_real_stop(Tracee& tracee, const process::Stop& stop);

 private:
  void stop(Tracee& tracee, const PtraceStop& stop);
  void stop_for_signal(Tracee& tracee, const siginfo_t& info);
  void stop_for_notice(Tracee& tracee, PtraceStop::Kind kind, int code);
  void stop_for_event(Tracee& tracee, int event, uint64_t message);
  void stop_for_call(Tracee& tracee, PtraceStop::Kind kind);
  void stop_for_job_control(Tracee& tracee);

  // Goes through the phases until the tracee is stopped or running.
  void advance(Tracee& tracee);
  void filter_call(Tracee& tracee);
  void make_call(Tracee& tracee);
  void skip_call(Tracee& tracee, int64_t result);
  void run_on(Tracee& tracee);

  void on_call_exit(Tracee& tracee);
  void on_signal(Tracee& tracee, const siginfo_t& info);
  void on_probe(Tracee& tracee);
  void on_spawn(Tracee& tracee, GuestThread& child, bool is_vfork);
  void on_exec(Tracee& tracee);
  void on_gone(Tracee& tracee, int status);

  translate::Supervisor& supervisor_;
  Tracees& tracees_;
  ThreadDirectory& directory_;
  TracerWaits& waits_;
};

// Brings a running thread to an event, and breaks any call that it is blocked in.
void fetch_thread(GuestThread& thread);

}  // namespace tally::pmu::vpmu
