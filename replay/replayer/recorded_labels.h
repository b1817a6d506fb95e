#pragma once

#include "pmu/measurement.h"
#include "replay/guest/thread_events.h"
#include "replay/log/event.h"

namespace tally::replay {

// Gives what is measured in a replay the ids and the ticks of the recording. It is for a replay that never goes back,
// whose threads are therefore numbered as the recorded ones were.
class RecordedLabels {
 public:
  // Each event in turn, before it takes effect.
  void note(const RecordedEvent& event);

  std::pair<Pid, Tid> ids(size_t thread) const { return threads_.at(thread).ids; }
  // Of all threads, when the one that is running has `own_ticks`.
  uint64_t tick(size_t thread, uint64_t own_ticks) const { return ticks_ - threads_.at(thread).ticks + own_ticks; }
  // `rows` are the Supervisor's.
  void relabel(pmu::Measurement& measurement, const std::deque<pmu::SoftwareThread>& rows) const;

 private:
  struct Labels {
    std::pair<Pid, Tid> ids;
    uint64_t ticks = 0;  // at its last event
  };

  std::vector<Labels> threads_;
  uint64_t ticks_ = 0;
};

}  // namespace tally::replay
