// Samples time where perf_event_open is forbidden: a timer in Tally interrupts the threads that are running, and each
// sample is weighted by the CPU time that its thread has used since the last.
#include <linux/perf_event.h>
#include <unistd.h>

#include <algorithm>
#include <deque>

#include "core/clock.h"
#include "core/files.h"
#include "core/text.h"
#include "pmu/engines.h"
#include "pmu/ptrace/ticker.h"
#include "pmu/sampler/recorder.h"

namespace tally::pmu::ptrace {
namespace {

// The scheduler's account of one thread.
class ThreadStatus {
 public:
  explicit ThreadStatus(const process::Task& task) : task_(&task) {}

  bool is_running() const {
    const std::vector<std::string> fields = fields_after_name();
    return !fields.empty() && fields.front() == "R";
  }

  // In nanoseconds. It is up to date only while the thread is off its CPU.
  std::optional<uint64_t> cpu_time() const {
    const std::string exact = read("schedstat");
    if (const uint64_t time = parse_unsigned(exact.substr(0, exact.find(' ')), 10).value_or(0)) return time;
    // A kernel without CONFIG_SCHED_INFO has only clock ticks.
    constexpr size_t user_time = 11, system_time = 12;
    const std::vector<std::string> fields = fields_after_name();
    if (fields.size() <= system_time) return std::nullopt;
    const uint64_t ticks =
        parse_unsigned(fields[user_time], 10).value_or(0) + parse_unsigned(fields[system_time], 10).value_or(0);
    return ticks * (1'000'000'000 / ::sysconf(_SC_CLK_TCK));
  }

 private:
  std::string read(std::string_view file) const {
    return try_read_file(fmt::format("/proc/{}/task/{}/{}", task_->pid(), task_->tid(), file)).value_or("");
  }
  std::vector<std::string> fields_after_name() const {
    const std::string line = read("stat");
    const size_t end_of_name = line.rfind(") ");
    if (end_of_name == std::string::npos) return {};
    const std::vector<std::string_view> fields = split(std::string_view(line).substr(end_of_name + 2), ' ');
    return {fields.begin(), fields.end()};
  }

  const process::Task* task_;
};

class TimerMeter final : public Meter, private Ticker {
 public:
  TimerMeter(const Job& job, size_t event)
      : job_(job),
        event_(event),
        period_(job.periods.at(event)),
        counts_waiting_(job.events[event].wall_clock),
        driver_(make_ticking_driver(*this)) {}

  Interest interest() const override { return {.code = true}; }
  Driver* driver() override { return driver_.get(); }

  void thread_started(Thread& thread, Thread* /*parent*/) override {
    process::Task& task = thread.task();
    const uint64_t now = clock_of(task).value_or(0);
    threads_[&task] = {&rows_.emplace_back(ThreadCounts{task.pid(), task.tid(), task.name(), {{event_, 0}}}), now, now};
  }

  void thread_ending(Thread& thread) override {
    const auto node = threads_.extract(&thread.task());
    if (!node) return;
    const Timed& timed = node.mapped();
    timed.row->name = thread.task().name();
    timed.row->values[event_] = std::max(clock_of(thread.task()).value_or(0), timed.sampled_to) - timed.start;
  }

  void read(Measurement& measurement) override {
    Count& count = measurement.counts[event_];
    count.quality = Quality::sampled;
    for (const ThreadCounts& own : rows_) {
      ThreadCounts& row = measurement.thread(own.pid, own.tid);
      if (row.name.empty()) row.name = own.name;
      row.values[event_] += own.values.at(event_);
      count.value += own.values.at(event_);
    }
    measurement.notes.push_back(fmt::format(
        "{} was sampled on a timer under ptrace, so time in the kernel is shown at the code that entered it",
        job_.events[event_].name));
  }

 private:
  struct Timed {
    ThreadCounts* row = nullptr;
    // By its clock.
    uint64_t start = 0;
    uint64_t sampled_to = 0;
    std::optional<trace::ThreadState> state_at_tick;  // while its sample is awaited
  };

  std::optional<uint64_t> clock_of(const process::Task& task) const {
    return counts_waiting_ ? monotonic_now() : ThreadStatus(task).cpu_time();
  }

  uint64_t next_tick() const override { return next_tick_; }

  void tick() override {
    const uint64_t start = monotonic_now();
    for (auto& [task, timed] : threads_) {
      const bool is_running = ThreadStatus(*task).is_running();
      if (task->stopped() || (!is_running && !counts_waiting_)) continue;
      timed.state_at_tick = is_running ? trace::ThreadState::running : trace::ThreadState::blocked;
      task->interrupt();
    }
    // With very many threads, samples are fewer and heavier, so that looking at them takes a tenth of the time at most.
    next_tick_ = start + std::max(period_, 10 * (monotonic_now() - start));
  }

  void interrupted(Thread& thread) override {
    const auto found = threads_.find(&thread.task());
    if (found == threads_.end() || !found->second.state_at_tick) return;
    Timed& timed = found->second;
    const trace::ThreadState state = *std::exchange(timed.state_at_tick, std::nullopt);
    const uint64_t now = std::max(clock_of(thread.task()).value_or(0), timed.sampled_to);
    const uint64_t weight = (now - timed.sampled_to) / period_ * period_;
    if (weight == 0) return;
    timed.sampled_to += weight;
    trace::Sample sample = job_.recorder->describe(thread, {.event = event_, .weight = weight});
    if (counts_waiting_) sample.state = state;
    job_.recorder->record({&sample, 1});
  }

  const Job& job_;
  size_t event_;
  uint64_t period_;
  bool counts_waiting_;
  std::unique_ptr<Driver> driver_;
  std::map<process::Task*, Timed> threads_;
  std::deque<ThreadCounts> rows_;
  uint64_t next_tick_ = 0;
};

bool is_clock(const events::Event& event) {
  return std::ranges::any_of(event.encodings, [](const events::Encoding& encoding) {
    return encoding.type == PERF_TYPE_SOFTWARE && encoding.user &&
           (encoding.config == PERF_COUNT_SW_CPU_CLOCK || encoding.config == PERF_COUNT_SW_TASK_CLOCK);
  });
}

class TimerEngine final : public Engine {
 public:
  std::string_view name() const override { return "ptrace"; }

  Offer offer(const Job& job, size_t index) const override {
    const bool is_sampled = job.records() && index < job.periods.size() && job.periods[index] != 0;
    if (!is_sampled || !is_clock(job.events[index]) || job.target.whole_system) return Offer::none();
    if (std::ranges::any_of(std::span(job.events).first(index), is_clock)) {
      return Offer::none("the ptrace engine samples one clock at a time", "leave one out");
    }
    return {Quality::sampled};
  }

  std::unique_ptr<Meter> meter(const Job& job, std::vector<size_t> indices) const override {
    return std::make_unique<TimerMeter>(job, indices.at(0));
  }
};

}  // namespace
}  // namespace tally::pmu::ptrace

std::unique_ptr<tally::pmu::Engine> tally::pmu::make_timer_engine() { return std::make_unique<ptrace::TimerEngine>(); }
