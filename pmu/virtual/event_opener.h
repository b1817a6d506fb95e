// perf_event_open. Hardware events become virtual ones, and the kernel has the rest.
#pragma once

#include "pmu/virtual/pmu.h"
#include "pmu/virtual/thread_stopper.h"

namespace tally::pmu::vpmu {

class EventOpener {
 public:
  // `cpu` is the one that the program is told of. With none it sees the host as that is, and a hardware event is
  // answered only where the kernel would have opened it.
  EventOpener(Pmu& pmu, ThreadStopper& stopper, std::optional<host::CpuId> cpu)
      : pmu_(pmu), stopper_(stopper), cpu_(std::move(cpu)), only_if_real_(!cpu_) {}

  Verdict entered(GuestThread& caller, Syscall& call);
  int64_t exited(GuestThread& caller, int64_t result);
  void forget(GuestThread& thread);

  // Null unless the descriptor is a virtual event's, or that of a software event in a group with one.
  PerfEvent* event_at(GuestThread& thread, int descriptor) const;

 private:
  struct Request {
    perf_event_attr attr{};
    int pid = 0;
    int cpu = -1;
    int group = -1;
    uint64_t flags = 0;
    GuestThread* target = nullptr;
    uint64_t leader_id = 0;
    Formula formula;
    bool is_virtual = false;
    bool never_runs = false;
    bool is_for_dying_thread = false;  // of this run, which is no target any more

    // Whether it has none of the settings that a tool gives to an event that it means to use.
    bool is_bare() const {
      return group == -1 && attr.sample_period == 0 && attr.read_format == 0 && !attr.inherit && !attr.enable_on_exec;
    }
  };

  PerfEvent* event_with_id(uint64_t id) const;
  bool is_virtual(GuestThread& caller, const Request& request) const;
  void note_refusal(const Request& request, std::string text);
  void note_kernel_event(const Request& request, int64_t result);
  int check_event(Request& request);
  int check_target(GuestThread& caller, Request& request);
  int check_group(GuestThread& caller, Request& request);
  PerfEvent* adopt_leader(GuestThread& caller, int descriptor);
  Verdict pass_to_kernel(GuestThread& caller, Syscall& call, Request request);
  std::unique_ptr<PerfEvent> make_event(GuestThread& caller, const Request& request);
  PerfEvent& start(std::unique_ptr<PerfEvent> event, GuestThread* target);

  Pmu& pmu_;
  ThreadStopper& stopper_;
  std::optional<host::CpuId> cpu_;
  bool only_if_real_;
  std::map<GuestThread*, Request> under_way_;
  // The kernel's events, any of which may yet come to lead virtual ones.
  std::map<std::pair<Pid, int>, Request> kernel_events_;
};

// A frequency becomes the period that gives it at 10^9 instructions a second, so that samples repeat exactly.
uint64_t period_for(const perf_event_attr& attr, const Formula& formula, uint64_t asked);

}  // namespace tally::pmu::vpmu
