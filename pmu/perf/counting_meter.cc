#include <algorithm>
#include <mutex>

#include "core/clock.h"
#include "core/error.h"
#include "core/files.h"
#include "core/host/facts.h"
#include "core/log.h"
#include "core/process/maps.h"
#include "core/text.h"
#include "pmu/alarm.h"
#include "pmu/marked_programs.h"
#include "pmu/perf/meters.h"
#include "pmu/perf/open_failure.h"
#include "pmu/perf/thread_follower.h"
#include "pmu/perf/thread_ledger.h"

namespace tally::pmu::perf {
namespace {

constexpr std::string_view unwatched_execs =
    "execs could not all be watched, and the kernel stops counting at one of a set-user-id program";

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
  void thread_ending(Thread& thread) override {
    follow(&ThreadFollower::end, thread);
    if (!traces_ || !could_have_regions() || thread.task().tid() != main_thread(thread.task().pid())) return;
    for (const process::MapEntry& entry : process::read_maps(thread.task().tid())) {
      if (entry.executable) code_files_.insert(entry.path);
    }
  }

  void launched(Pid pid) override {
    if (traces_) return start_intervals();
    counters_.open_on_launch(pid);
    const auto can_miss_time = [](const PlannedCounter& each) {
      return each.attr.pinned || is_hardware(each.attr.type);
    };
    if (std::ranges::any_of(counters_.plan(), can_miss_time)) {
      perf_event_attr attr = make_dummy_attr();
      attr.inherit = attr.enable_on_exec = true;
      stopwatch_ = open_or_throw(attr, Scope::thread(main_thread(pid)), "the program's time");
    }
    try {
      ledger_.emplace(pid, counters_, watched_cpus({}, topology_));
    } catch (const Error& error) {
      notes_.push_back(fmt::format("there are no counts by thread: {}; {}", error.what(), error.remedy()));
      doubt_ = unwatched_execs;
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
    if (stopwatch_) stopwatch_.disable();
    counters_.disable();
    if (alarm_) end_interval();
    if (traces_) complaint_ = follower_.complaint();
    if (ledger_) close_ledger();
    if (complaint_.empty() && missed_a_cpu()) complaint_ = "a CPU came online during the run, and had no counter";
    if (!could_have_regions()) return;
    if (const auto file = find_marked_file(code_files_)) notes_.push_back(unread_markers_note(*file));
  }

  void read(Measurement& measurement) override {
    const std::vector<CounterReading> readings = counters_.read();
    const uint64_t time = time_run();
    for (const size_t index : order_.indices) {
      const EventSum sum = sum_event(index, readings, time);
      Count& count = measurement.counts[index] = sum.count;
      if (!complaint_.empty()) degrade(count, Quality::incomplete, complaint_);
      if (!doubt_.empty()) degrade(count, Quality::unverified, doubt_);
      if (order_.job.events[index].pinned && sum.time_running < time) {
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

  void close_ledger() {
    ledger_->finish();
    complaint_ = ledger_->complaint();
    if (!ledger_->saw_every_exec()) doubt_ = unwatched_execs;
    if (!ledger_->gap().empty()) notes_.push_back(ledger_->gap());
    code_files_ = ledger_->mapped_files();
  }

  bool missed_a_cpu() const {
    if (!order_.job.target.cpus.empty() || counters_.plan().front().cpu == -1) return false;
    return !std::ranges::includes(watched_cpus({}, topology_), host::read_online_cpus());
  }

  // Whether a software engine could have counted the same command, and would have read its markers.
  bool could_have_regions() const {
    const auto portable = [&](size_t index) { return order_.job.events[index].portable.has_value(); };
    return !order_.job.target.pid && !order_.job.target.whole_system && std::ranges::any_of(order_.indices, portable);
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

  EventSum sum_event(size_t index, std::span<const CounterReading> readings, uint64_t least_time = 0) const {
    EventSum sum = sum_readings(index, readings, least_time);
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

  // The least time for which the program's threads ran; 0 if unknown. The counters' own enabled times fall short of it:
  // one that is bound to a CPU misses some of the time that a child spent on others, and the inherited copy of a pinned
  // one stops its clock, with no error, when it loses its place.
  uint64_t time_run() const {
    if (!stopwatch_) return 0;
    const uint64_t time = stopwatch_.read().value().time_running;
    // Before Linux 6.2, software events have a clock of their own, which drifts at each context switch.
    return host::read_kernel().at_least(6, 2) ? time : time - time / 50;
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
  std::set<std::string> code_files_;
  std::string complaint_;  // why every count is incomplete
  std::string doubt_;      // why every count may be
  std::vector<std::string> notes_;
  uint64_t start_ = 0;
  std::vector<CounterReading> previous_;
  std::optional<Alarm> alarm_;
};

}  // namespace

std::unique_ptr<Meter> make_counting_meter(Order order) { return std::make_unique<CountingMeter>(std::move(order)); }

}  // namespace tally::pmu::perf
