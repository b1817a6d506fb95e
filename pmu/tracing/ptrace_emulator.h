// ptrace between the threads of one run. A thread has only one tracer in the kernel, and that is Tally. So this keeps
// the program's own tracing relations itself, has the driver hold each tracee, and answers the tracer's calls.
//
// It has what a program needs to stop its own threads and look at them, as LeakSanitizer and crash reporters do:
// attach, seize and interrupt, the wait for those stops, reading registers and memory, and detach. Each request is a
// row of one table. Any other request is refused by name, since a tracer that missed a stop would go wrong silently.
//
// Where the translate engine only counts, pmu/virtual/ptrace/ takes its place, and serves debuggers too.
#pragma once

#include <map>

#include "pmu/tracing/thread_directory.h"

namespace tally::pmu {

class PtraceEmulator final : public SyscallInterceptor {
 public:
  std::vector<process::SeccompRule> syscalls() const override;
  bool wants_all(InterceptedThread& thread) const override;
  Verdict entered(InterceptedThread& thread, Syscall& call) override;
  int64_t exited(InterceptedThread& thread, const Syscall& call, int64_t result) override;
  void thread_started(InterceptedThread& thread, InterceptedThread* parent) override;
  void program_loaded(InterceptedThread& thread) override;
  void thread_held(InterceptedThread& thread) override;
  void thread_ending(InterceptedThread& thread) override;

  // Leaves ptrace and the waits to a later interceptor, which has all of ptrace.
  void stand_aside() { stands_aside_ = true; }

 private:
  struct Tracee {
    InterceptedThread* thread = nullptr;  // null once it has ended
    InterceptedThread* tracer = nullptr;
    bool is_seized = false;
    bool is_stopping = false;  // it has been asked to stop, and has not been let go since
    std::optional<int> news;   // a wait status for the tracer, which is due once the thread is held
  };
  struct PtraceCall {
    InterceptedThread& tracer;
    long request;
    int id;  // as the tracer knows the thread
    uint64_t address;
    uint64_t data;
  };

  Verdict on_ptrace(const PtraceCall& call);
  int64_t attach(const PtraceCall& call);
  static int64_t interrupt(Tracee& tracee, const PtraceCall& call);
  static int64_t read_memory(Tracee& tracee, const PtraceCall& call);
  static int64_t read_registers(Tracee& tracee, const PtraceCall& call);
  static int64_t detach(Tracee& tracee, const PtraceCall& call);

  Verdict on_wait(InterceptedThread& tracer, const Syscall& call);
  void wake_tracer(InterceptedThread& tracer);
  void make_traceable(InterceptedThread& thread, Syscall& call);

  bool stands_aside_ = false;
  ThreadDirectory threads_;
  std::map<std::pair<InterceptedThread*, int>, Tracee> tracees_;  // by tracer, and by the id that it uses
  std::map<InterceptedThread*, Syscall> waits_;
  // For a clone3 call that is under way: where its flags are, and what the program had there.
  std::map<InterceptedThread*, std::pair<Address, uint64_t>> changed_flags_;
};

}  // namespace tally::pmu
