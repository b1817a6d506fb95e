#include "pmu/translate/tools/instruments.h"

#include "pmu/sampler/recorder.h"

namespace tally::pmu::translate {

Sampler::Sampler(const Job& job, std::span<const size_t> indices, SupervisorOptions& options)
    : recorder_(*job.recorder) {
  options.lazy_clocks = false;
  for (const size_t index : indices) {
    by_clock_[options.add_clock(*job.events[index].portable)] = {index,
                                                                 index < job.periods.size() ? job.periods[index] : 1};
  }
}

void Sampler::begins(GuestThread& thread, GuestThread* /*parent*/) {
  for (auto& [clock, sampled] : by_clock_) {
    const uint64_t now = thread.supervisor().clock(thread, clock);
    sampled.deadlines[thread] = now - now % sampled.period + (sampled.period - 1);
    thread.supervisor().set_deadline(thread, clock, sampled.deadlines[thread]);
  }
}

void Sampler::ends(GuestThread& thread) {
  for (auto& [clock, sampled] : by_clock_) sampled.deadlines.erase(thread);
}

bool Sampler::deadline(GuestThread& thread, size_t clock) {
  const auto found = by_clock_.find(clock);
  if (found == by_clock_.end()) return false;
  Sampled& sampled = found->second;
  uint64_t& deadline = sampled.deadlines[thread];
  // One instruction can add many periods to a modelled event.
  do {
    recorder_.record(thread, {sampled.event, sampled.period});
    deadline += sampled.period;
  } while (deadline < thread.supervisor().clock(thread, clock));
  thread.supervisor().set_deadline(thread, clock, deadline);
  return true;
}

}  // namespace tally::pmu::translate
