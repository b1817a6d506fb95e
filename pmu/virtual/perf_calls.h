// The interceptor for all system calls that concern virtual events.
//
// Calls such as read are far too common to stop always. They begin to stop in a process when it comes to have the
// descriptor of a virtual event.
#pragma once

#include "pmu/virtual/event_controls.h"

namespace tally::pmu::vpmu {

class PerfCalls final : public SyscallInterceptor {
 public:
  // See EventOpener for `cpu`.
  PerfCalls(Pmu& pmu, std::optional<host::CpuId> cpu)
      : pmu_(pmu), opener_(pmu, stopper_, std::move(cpu)), controls_(pmu, stopper_, opener_) {}

  std::vector<process::SeccompRule> syscalls() const override;
  bool wants_all(InterceptedThread& thread) const override;
  Verdict entered(InterceptedThread& thread, Syscall& call) override;
  int64_t exited(InterceptedThread& thread, const Syscall& call, int64_t result) override;
  void thread_started(InterceptedThread& thread, InterceptedThread* parent) override;
  void program_loaded(InterceptedThread& thread) override;
  void thread_held(InterceptedThread& /*thread*/) override { stopper_.retry(); }
  void thread_ending(InterceptedThread& thread) override;

  // The signal for the last overflow that PERF_EVENT_IOC_REFRESH allows has a code of its own. True if this is one.
  bool is_last_overflow(GuestThread& thread, const siginfo_t& info);

 private:
  struct State {
    bool has_events = false;
    uint64_t mapping = 0;         // the id of the event that its current call maps
    std::vector<uint64_t> ready;  // those that were ready as its current wait began
  };

  void watch_descriptors(GuestThread& thread);
  void look_for_descriptors(GuestThread& thread);
  bool sees_every_call(const GuestThread& thread) const;
  void note_occasions(GuestThread& thread, long number);
  Verdict on_descriptor(GuestThread& thread, Syscall& call);
  Verdict begin_mapping(GuestThread& thread, Syscall& call);
  int64_t finish_mapping(GuestThread& thread, const Syscall& call, int64_t address);
  void begin_wait(GuestThread& thread);
  void finish_wait(GuestThread& thread);
  void finish_poll(GuestThread& thread, const Syscall& call);

  Pmu& pmu_;
  ThreadStopper stopper_;
  EventOpener opener_;
  EventControls controls_;
  std::map<GuestThread*, State> threads_;
};

}  // namespace tally::pmu::vpmu
