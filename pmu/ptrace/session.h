// One run of a program at native speed, under ptrace.
//
// A launched program gets a seccomp filter, which stops it at just the system calls that matter. A process that we
// attach to must be left as we found it, and a filter cannot be removed: there, the loader's debugger hook tells of
// new code, and every system call stops only if an observer has asked for one.
//
// A thread that is asleep in a wait with a timeout is not woken, when we attach or when we leave: see
// interrupted_wait.h. The kernel lets it go when the tracing thread ends, which must therefore follow attach().
#pragma once

#include <exception>
#include <map>

#include "pmu/ptrace/handover.h"
#include "pmu/ptrace/ticker.h"

namespace tally::pmu::ptrace {

class Session {
 public:
  // A successor is only for launch().
  Session(Observer& observer, Ticker* ticker, Successor* successor = nullptr);

  // Returns the status that a shell would give.
  int launch(process::Command command);
  // Until the process ends or a stop is requested. An error is thrown only after the process has been let go.
  void attach(Pid pid);

 private:
  std::vector<process::SeccompRule> syscall_rules() const;
  void adopt_threads(Pid pid);
  TracedThread& add_thread(process::Task& task, const std::shared_ptr<TracedSpace>& space,
                           TracedThread* parent = nullptr);
  void load_program(TracedThread& thread);
  void move_to_new_space(TracedThread& thread);

  std::optional<process::Stop> next_stop();
  // True if the successor has taken the program, and has run it to its end.
  bool hand_over_if_due();
  void handle(const process::Stop& stop);
  bool stops_at_every_call(const TracedThread& thread) const;
  void resume(TracedThread& thread, int signal = 0);
  void on_signal(TracedThread& thread, int signal);
  // False if the SIGTRAP is the program's own.
  bool take_own_trap(TracedThread& thread, int code, bool was_stepping);
  void on_breakpoint(TracedThread& thread, Address site);
  void on_interrupt(TracedThread& thread);
  void on_syscall_entry(TracedThread& thread, bool from_filter);
  void note_reasons_to_stop(TracedThread& thread) const;
  void on_syscall_exit(TracedThread& thread);
  void on_spawn(TracedThread& parent, const process::Stop& stop);
  void end(TracedThread& thread);

  void begin_leaving();
  void leave(TracedThread& thread);
  void end_sleepers();
  // Whether to wait for a thread, before the session can end.
  void set_awaited(TracedThread& thread, bool awaited);
  // Runs a step that may throw. In a process that we attached to, the error waits until we have left it.
  template <typename Step>
  void guarded(const Step& step);

  Observer& observer_;
  Interest interest_;
  ModuleCache loaders_;
  Ticker* ticker_;
  Successor* successor_;
  std::optional<process::Tracer> own_tracer_;
  process::Tracer& tracer_;
  InterceptorChain interceptors_;
  CodeFollower::Threads threads_;
  CodeFollower code_{observer_, threads_};
  std::optional<Handover> handover_;
  size_t awaited_ = 0;
  bool filtered_ = false;
  bool attached_ = false;
  bool leaving_ = false;
  std::exception_ptr failure_;
};

}  // namespace tally::pmu::ptrace
