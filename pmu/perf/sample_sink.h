// Turns the kernel's records into calls on the Recorder, and keeps the books on what was sampled and lost.
#pragma once

#include "pmu/perf/collector.h"
#include "pmu/perf/exec_watch.h"
#include "pmu/perf/off_cpu_clock.h"
#include "pmu/perf/plan.h"
#include "pmu/perf/thinner.h"

namespace tally::pmu::perf {

class SampleSink final : public RecordConsumer {
 public:
  struct Books {
    Thinner thinner;
    uint64_t weight = 0;            // of all samples that arrived or were made, before thinning
    uint64_t lost_in_ring = 0;      // blamed on whichever event wrote next
    uint64_t lost_in_hardware = 0;  // by PEBS or IBS
    uint64_t throttles = 0;
  };

  // Every sample has the same layout.
  SampleSink(const Job& job, const Layout& layout, uint64_t size_budget);

  // From any thread, before the counter is enabled. One that assists gives the stacks of threads that leave a CPU.
  void introduce(uint64_t id, const PlannedCounter& counter);
  void preview(const Record& record) override;
  void take(const Record& record) override;
  void caught_up(uint64_t time) override;

  const Books& books(size_t event) const { return books_[event]; }
  // Null unless thread-time is recorded.
  OffCpuClock* off_cpu() { return off_cpu_ ? &*off_cpu_ : nullptr; }
  uint64_t forks() const { return forks_; }
  const ExecWatch& execs() const { return execs_; }

 private:
  struct Known {
    size_t event;
    PlannedCounter::Role role;
    uint64_t last_value = 0;
  };

  Known* find(uint64_t id);
  void take_sample(const Origin& origin, const SampleRecord& sample);
  void take_notification(const Record& record);
  void take_task(const TaskRecord& task, uint64_t time);
  void read_counters(const SampleRecord& sample);
  void emit(Pid pid, Tid tid, trace::Sample columns, const CapturedStack& stack);

  const Job& job_;
  Recorder& recorder_;
  Layout layout_;
  std::vector<Books> books_;
  std::optional<OffCpuClock> off_cpu_;
  ExecWatch execs_;
  uint64_t forks_ = 0;
  std::mutex mutex_;  // guards the shape of known_
  std::map<uint64_t, Known> known_;
  // Reused from one sample to the next.
  CapturedStack stack_;
  std::vector<trace::CounterValue> counters_;
};

// Whether an event's samples say which data was touched.
bool samples_data_address(const events::Event& event);

}  // namespace tally::pmu::perf
