// All of ptrace(2) between the threads of a translated run, so that strace, gdb and rr work there.
//
// A tracee is stopped at one of the supervisor's events, where its registers are the program's own. Each of its system
// calls gives events. Single steps run natively, and data watchpoints are the CPU's. A tracer writes breakpoints
// through /proc/PID/mem, and once that is open the tracee's translations check their own bytes.
#pragma once

#include <set>

#include "pmu/virtual/ptrace/tracee_runner.h"
#include "pmu/virtual/ptrace/tracee_state.h"

namespace tally::pmu::vpmu {

class PtraceService final : public SyscallInterceptor, public translate::Instrument {
 public:
  // Adds one to the supervisor, which owns it.
  static PtraceService& add_to(translate::Supervisor& supervisor);
  explicit PtraceService(translate::Supervisor& supervisor) : supervisor_(supervisor) {}

  // In place of Supervisor::carry_on().
  void carry_on(const translate::ThreadEvent& event);
  // Likewise, when Tally has done an instruction's work or, with `fault`, has refused to.
  void finish_instruction(GuestThread& thread, const std::optional<siginfo_t>& fault);
  void after_each_step(std::function<void(GuestThread&)> action) { runner_.after_step = std::move(action); }

  std::vector<process::SeccompRule> syscalls() const override;
  bool wants_all(InterceptedThread& thread) const override;
  Verdict entered(InterceptedThread& thread, Syscall& call) override;
  int64_t exited(InterceptedThread& thread, const Syscall& call, int64_t result) override;
  void thread_started(InterceptedThread& thread, InterceptedThread* parent) override;
  void program_loaded(InterceptedThread& thread) override;
  void thread_ending(InterceptedThread& thread) override;
  void stopped(GuestThread& thread, const process::Stop& stop) override;

 private:
  Verdict on_ptrace(GuestThread& caller, const Syscall& call);
  int64_t trace_me(GuestThread& caller);
  int64_t attach(GuestThread& target, const PtraceRequest& request);
  void become_tracer(GuestThread& tracer, const GuestThread& caller);
  int64_t serve(Tracee& tracee, const PtraceRequest& request);
  std::optional<int64_t> serve_resumption(Tracee& tracee, const PtraceRequest& request);
  // The tracee whose memory map the call opens, if any.
  GuestThread* map_opened_by(GuestThread& caller, const Syscall& call) const;

  translate::Supervisor& supervisor_;
  ThreadDirectory directory_;
  Tracees tracees_;
  TracerWaits waits_{tracees_};
  TraceeRunner runner_{supervisor_, tracees_, directory_, waits_};
  std::map<GuestThread*, std::optional<size_t>> creators_;  // for every thread: the number of the one that made it
  std::set<Pid> tracers_;
  std::map<GuestThread*, Fd> shown_maps_;  // while the thread opens one
};

}  // namespace tally::pmu::vpmu
