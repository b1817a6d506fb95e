#include <algorithm>
#include <mutex>

#include "core/clock.h"
#include "core/error.h"
#include "core/files.h"
#include "core/log.h"
#include "core/text.h"
#include "pmu/alarm.h"
#include "pmu/perf/meters.h"
#include "pmu/perf/open_failure.h"
#include "pmu/perf/thread_follower.h"
#include "pmu/perf/thread_ledger.h"

namespace tally::pmu::perf {
namespace {

std::vector<CounterReading> readings_since(std::vector<CounterReading> now, const std::vector<CounterReading>& before) {
  for (size_t i = 0; i < before.size(); ++i) {
    if (!now[i].reading || !before[i].reading) continue;
    for (const auto field : {&Reading::value, &Reading::time_enabled, &Reading::time_running}) {
      (*now[i].reading).*field -= std::min((*now[i].reading).*field, (*before[i].reading).*field);
    }
  }
  return now;
}

// A tracer's stops are context switches, and work for the kernel.
bool sees_tracer(const events::Event& event) { return std::ranges::any_of(event.encodings, &events::Encoding::kernel); }

bool needs_follower(const Order& order) {
  const Target& target = order.job.target;
  if (target.whole_system) return false;
  if (order.settings.trace_threads) return *order.settings.trace_threads;
  const auto disturbed = [&](size_t index) { return sees_tracer(order.job.events[index]); };
  if (target.pid || std::ranges::any_of(order.indices, disturbed)) return false;
  if (kernel_reports_final_counts() || !may_trace()) return false;
  explain("this kernel does not report the counts of threads that end, so the program is traced");
  return true;
}

class CountingMeter final : public Meter {
 public:
  explicit CountingMeter(Order order)
      : order_(std::move(order)),
        traces_(needs_follower(order_)),
        topology_(read_topology()),
        counters_(order_.job, make_plan()) {}

  Interest interest() const override { return {.threads = traces_}; }
  void thread_started(Thread& thread, Thread* /*parent*/) override { follow(&ThreadFollower::begin, thread); }
  void program_loaded(Thread& thread) override { follow(&ThreadFollower::begin, thread); }
  void thread_ending(Thread& thread) override { follow(&ThreadFollower::end, thread); }

  void launched(Pid pid) override {
    if (traces_) return start_intervals();
    counters_.open_on_launch(pid);
    if (std::ranges::any_of(order_.indices, [&](size_t index) { return order_.job.events[index].pinned; })) {
      perf_event_attr attr = make_dummy_attr();
      attr.inherit = attr.enable_on_exec = true;
      stopwatch_ = open_or_throw(attr, Scope::thread(main_thread(pid)), "the program's time");
    }
    try {
      ledger_.emplace(pid, counters_, watched_cpus({}, topology_));
    } catch (const Error& error) {
      notes_.push_back(fmt::format("there are no counts by thread: {}; {}", error.what(), error.remedy()));
    }
    start_intervals();
  }

  void attached(std::optional<Pid> pid) override {
    if (traces_) return start_intervals();
    if (!counters_.open_on_attach(pid)) complaint_ = missed_threads_complaint;
    for (const CounterSet::Member& member : counters_.members()) {
      if (!pid || names_.contains(member.tid)) continue;
      names_[member.tid] = trim(try_read_file(fmt::format("/proc/{}/task/{}/comm", *pid, member.tid)).value_or(""));
    }
    if (names_.size() > 1)
      notes_.emplace_back("a thread that started after attaching counts with the one that started it");
    counters_.enable();
    start_intervals();
  }

  void finished() override {
    if (alarm_) alarm_->cancel();
    counters_.disable();
    if (alarm_) end_interval();
    if (traces_) complaint_ = follower_.complaint();
    if (!ledger_) return;
    ledger_->finish();
    complaint_ = ledger_->complaint();
    if (!ledger_->gap().empty()) notes_.push_back(ledger_->gap());
  }

  void read(Measurement& measurement) override {
    const std::vector<CounterReading> readings = counters_.read();
    for (const size_t index : order_.indices) {
      const EventSum sum = sum_event(index, readings);
      Count& count = measurement.counts[index] = sum.count;
      if (!complaint_.empty()) degrade(count, Quality::incomplete, complaint_);
      if (order_.job.events[index].pinned && fell_behind(sum)) {
        degrade(count, Quality::incomplete, "it is pinned, and some threads found no free counter on the PMU");
      }
      if (order_.settings.per_cpu) add_cpus(index, sum, measurement.cpus);
      follower_.share_out(index, sum, measurement);
      if (ledger_) ledger_->share_out(index, sum, measurement);
      for (const auto& [tid, name] : names_) {
        ThreadCounts& row = measurement.thread(*order_.job.target.pid, Tid{tid});
        if (row.name.empty()) row.name = name;
        if (sum.by_thread.contains(tid)) row.values[index] = sum.by_thread.at(tid);
      }
    }
    measurement.notes.insert(measurement.notes.end(), notes_.begin(), notes_.end());
  }

 private:
  void follow(void (ThreadFollower::*step)(process::Task&), Thread& thread) {
    const std::scoped_lock lock(mutex_);
    if (traces_) (follower_.*step)(thread.task());
  }

  Plan make_plan() const {
    const Target& target = order_.job.target;
    const bool has_ledger = !target.pid && !target.whole_system && !traces_;
    const PlanContext context{topology_, has_ledger || order_.settings.per_cpu, may_watch_kernel()};
    Plan plan = plan_counters(order_.job, order_.indices, context);
    if (has_ledger) ThreadLedger::prepare(plan);
    // Precision is a matter of samples.
    for (PlannedCounter& counter : plan) counter.attr.precise_ip = counter.least_precise = 0;
    return plan;
  }

  EventSum sum_event(size_t index, std::span<const CounterReading> readings) const {
    EventSum sum = sum_readings(index, readings);
    const Count& promised = order_.promised.at(index);
    sum.count.engine = promised.engine;
    degrade(sum.count, promised.quality, promised.note);
    if (traces_ && sees_tracer(order_.job.events[index])) {
      degrade(sum.count, Quality::estimated, "it includes the stops of --trace-threads");
    }
    return sum;
  }

  static void add_cpus(size_t index, const EventSum& sum, std::map<int, std::map<size_t, uint64_t>>& cpus) {
    for (const auto& [cpu, value] : sum.by_cpu) cpus[cpu][index] = value;
  }

  // An inherited copy of a pinned counter that loses its place reports no error. Its clock just stops.
  bool fell_behind(const EventSum& sum) const {
    const uint64_t expected = stopwatch_ ? stopwatch_.read().value_or(Reading{}).time_enabled : 0;
    return sum.time_enabled < expected - expected / 50;
  }

  void start_intervals() {
    const uint64_t length = order_.settings.interval;
    if (length == 0) return;
    start_ = monotonic_now();
    alarm_.emplace(start_ + length, [this, length] {
      end_interval();
      const uint64_t now = monotonic_now();
      return now + length - (now - start_) % length;
    });
  }

  void end_interval() {
    std::unique_lock lock(mutex_);
    const std::vector<CounterReading> now = counters_.read();
    lock.unlock();
    const std::vector<CounterReading> readings = readings_since(now, previous_);
    previous_ = now;
    Interval interval{.end = monotonic_now() - start_, .counts = std::vector<Count>(order_.job.events.size())};
    for (const size_t index : order_.indices) {
      const EventSum sum = sum_event(index, readings);
      interval.counts[index] = sum.count;
      if (order_.settings.per_cpu) add_cpus(index, sum, interval.cpus);
    }
    order_.settings.on_interval(interval);
  }

  Order order_;
  bool traces_;
  Topology topology_;
  std::mutex mutex_;  // for counters_, which the alarm reads while threads come and go
  CounterSet counters_;
  ThreadFollower follower_{counters_};
  Descriptor stopwatch_;
  std::optional<ThreadLedger> ledger_;
  std::map<int, std::string> names_;  // of the threads that were attached to
  std::string complaint_;
  std::vector<std::string> notes_;
  uint64_t start_ = 0;
  std::vector<CounterReading> previous_;
  std::optional<Alarm> alarm_;
};

}  // namespace

std::unique_ptr<Meter> make_counting_meter(Order order) { return std::make_unique<CountingMeter>(std::move(order)); }

}  // namespace tally::pmu::perf
