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
  for (const auto& [clock, sampled] : by_clock_) {
    const uint64_t now = thread.supervisor().clock(thread, clock);
    thread.supervisor().set_deadline(thread, clock, now - now % sampled.period + (sampled.period - 1));
  }
}

bool Sampler::deadline(GuestThread& thread, size_t clock) {
  const auto found = by_clock_.find(clock);
  if (found == by_clock_.end()) return false;
  const auto [event, period] = found->second;
  recorder_.record(thread, {event, period});
  thread.supervisor().set_deadline(thread, clock, thread.supervisor().clock(thread, clock) + period);
  return true;
}

}  // namespace tally::pmu::translate
