// read, ioctl and prctl on virtual events.
#pragma once

#include "pmu/virtual/event_opener.h"

namespace tally::pmu::vpmu {

class EventControls {
 public:
  EventControls(Pmu& pmu, ThreadStopper& stopper, const EventOpener& opener)
      : pmu_(pmu), stopper_(stopper), opener_(opener) {}

  Verdict read(GuestThread& caller, PerfEvent& event, Address buffer, uint64_t size);
  Verdict ioctl(GuestThread& caller, PerfEvent& event, uint32_t request, uint64_t argument);
  // PR_TASK_PERF_EVENTS_ENABLE and DISABLE, which concern the events that the caller has opened.
  void enable_own(GuestThread& caller, bool on);
  // Brings a new control page up to date.
  void refresh(PerfEvent& event);

 private:
  using Change = std::function<int64_t(PerfEvent&)>;

  // Makes a change to each event, while all of their threads are stopped and up to date.
  Verdict change(GuestThread* caller, const std::vector<PerfEvent*>& events, Change change);
  Verdict set_period(GuestThread& caller, PerfEvent& event, Address value);
  int64_t set_output(GuestThread& caller, PerfEvent& event, int descriptor);

  Pmu& pmu_;
  ThreadStopper& stopper_;
  const EventOpener& opener_;
};

}  // namespace tally::pmu::vpmu
