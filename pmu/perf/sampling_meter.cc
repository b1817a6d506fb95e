#include <algorithm>

#include "core/clock.h"
#include "core/error.h"
#include "core/files.h"
#include "core/host/cpu.h"
#include "core/log.h"
#include "core/text.h"
#include "pmu/perf/counter_set.h"
#include "pmu/perf/meters.h"
#include "pmu/perf/open_failure.h"
#include "pmu/perf/sample_plan.h"

namespace tally::pmu::perf {
namespace {

constexpr uint64_t sampling_round_time = 10'000'000;
constexpr size_t all_rings_size = size_t{64} << 20;
constexpr size_t largest_ring_size = size_t{8} << 20;
constexpr size_t smallest_ring_size = size_t{64} << 10;

bool kernel_counts_losses() {
  perf_event_attr attr = make_dummy_attr();
  attr.read_format |= format_lost;
  return static_cast<bool>(Descriptor::open(attr, Scope::self()));
}

// A ring that all the events of one kind on one CPU write to.
struct SharedRing {
  SharedRing(Scope scope, size_t size) : owner(open_owner(scope, size)), ring(owner, size, size) {}

  static Descriptor open_owner(Scope scope, size_t size) {
    perf_event_attr attr = make_dummy_attr();
    attr.inherit = scope.tid != -1;  // or it would stop waking us once its thread had ended
    attr.watermark = true;
    attr.wakeup_watermark = static_cast<uint32_t>(size / 8);
    return open_or_throw(attr, scope, "into a ring buffer");
  }

  Descriptor owner;
  Ring ring;
};

class SamplingMeter final : public Meter {
 public:
  explicit SamplingMeter(Order order)
      : order_(std::move(order)),
        job_(order_.job),
        context_{read_topology(), true, may_watch_kernel()},
        notifiers_(job_, plan_notifications(job_, order_.indices, context_.topology)) {
    // Any fault of the plan shows now, before the program is started.
    plan_sampling(job_, order_.indices, context_, {});
  }

  // Before Linux 6.12 a group that is read at each sample cannot be inherited, so each thread is given its own.
  Interest interest() const override { return {.threads = follows_threads()}; }

  void launched(Pid pid) override {
    notifiers_.open_on_launch(pid);
    prepare();
    if (!follows_threads()) samplers_->open_on_launch(pid);
    connect_samplers();
    collector_->start();
  }

  void attached(std::optional<Pid> pid) override {
    bool all_threads = notifiers_.open_on_attach(pid);
    prepare();
    if (!follows_threads()) all_threads &= samplers_->open_on_attach(pid);
    if (!all_threads) complaint_ = missed_threads_complaint;
    connect_samplers();
    notifiers_.enable();
    if (pid) {
      introduce_process(*pid);
    } else {
      introduce_system();
    }
    collector_->start();
    samplers_->enable();
  }

  void thread_started(Thread& thread, Thread* /*parent*/) override {
    if (!follows_threads()) return;
    const int tid = raw(thread.task().tid());
    for (const CounterSet::Member* member : samplers_->open_on_thread(tid)) connect(*member);
    samplers_->enable_thread(tid);
  }

  void thread_ending(Thread& thread) override {
    if (follows_threads()) samplers_->close_thread(raw(thread.task().tid()));
  }

  void finished() override {
    samplers_->disable();
    notifiers_.disable();
    const uint64_t end = monotonic_now();
    collector_->finish();
    if (sink_->off_cpu() != nullptr) sink_->off_cpu()->finish(end);
    if (!job_.target.whole_system && !collector_->overflowed() && complaint_.empty()) {
      complaint_ = sink_->execs().complaint();
    }
    if (collector_->overflowed()) {
      complaint_ = "notices of mappings and threads were lost, so names may be wrong: raise --buffer-size";
    }
  }

  void read(Measurement& measurement) override {
    const std::vector<CounterReading> readings = samplers_->read();
    for (const size_t index : order_.indices) {
      measurement.counts[index] = count_of(index, readings);
      add_event_notes(index, measurement);
    }
    if (any_precise()) {
      const std::string vendor = host::read_cpu().groups.front().id.vendor;
      for (std::string& note : precision_notes(job_, order_.indices, vendor))
        measurement.notes.push_back(std::move(note));
    }
    if (shape_.stack_bytes == 0) {
      measurement.notes.emplace_back(
          "stacks follow frame pointers: callers are missing where code was built without them");
    }
    measurement.statistics["stack_bytes"] = shape_.stack_bytes;
  }

 private:
  bool follows_threads() const {
    return !job_.target.whole_system &&
           std::ranges::any_of(order_.indices, [&](size_t index) { return job_.periods[index] == 0; });
  }

  bool any_precise() const {
    return std::ranges::any_of(samplers_->plan(), [](const PlannedCounter& one) { return one.attr.precise_ip != 0; });
  }

  // Notifications have rings of their own, so that a flood of samples cannot cost a mapping.
  void map_rings(size_t size) {
    const int tid = notifiers_.members().front().tid;
    for (const int cpu : watched_cpus(job_.target, context_.topology))
      sample_rings_.try_emplace(cpu, Scope{tid, cpu}, size);
    for (const trace::Cpu& cpu : context_.topology) {
      notice_rings_.try_emplace(cpu.cpu, Scope{tid, cpu.cpu}, std::max(size / 16, smallest_ring_size));
    }
  }

  size_t map_largest_rings() {
    const size_t share = std::bit_floor(all_rings_size / context_.topology.size());
    size_t size = std::bit_ceil(
        order_.settings.buffer_size.value_or(std::clamp(share, 16 * smallest_ring_size, largest_ring_size)));
    for (size = std::max(size, smallest_ring_size);; size /= 2) {
      try {
        map_rings(size);
        return size;
      } catch (const Error& error) {
        const bool over_limit = error.error_number() == EPERM || error.error_number() == ENOMEM;
        if (!over_limit || order_.settings.buffer_size || size == smallest_ring_size) throw;
        sample_rings_.clear();
        notice_rings_.clear();
      }
    }
  }

  void prepare() {
    const size_t ring_size = map_largest_rings();
    shape_ = {order_.settings.stack_bytes.value_or(stack_bytes_for_ring(job_, order_.indices, ring_size)),
              kernel_counts_losses()};
    explain("sampling into {} KB on each CPU, with {} bytes of stack; the kernel {} be watched", ring_size / 1024,
            shape_.stack_bytes, context_.kernel_allowed ? "may" : "may not");
    samplers_.emplace(job_, plan_sampling(job_, order_.indices, context_, shape_));
    const auto is_sampled = [](const PlannedCounter& counter) { return counter.attr.sample_period != 0; };
    const Layout layout = Layout::of(std::ranges::find_if(samplers_->plan(), is_sampled)->attr);
    collector_.emplace(sink_.emplace(job_, layout, order_.settings.size_budget), sampling_round_time);
    // Of two records with one time, that of the earlier ring comes first, as a parting stack must before its switch.
    for (auto& [cpu, shared] : sample_rings_) collector_->add(shared.owner.fd(), std::move(shared.ring), layout, false);
    for (auto& [cpu, shared] : notice_rings_) {
      collector_->add(shared.owner.fd(), std::move(shared.ring), Layout::of(notifiers_.plan().front().attr), true);
    }
    for (const CounterSet::Member& member : notifiers_.members()) {
      member.descriptor.redirect_output(notice_rings_.at(member.counter->cpu).owner);
    }
  }

  void connect(const CounterSet::Member& member) {
    sink_->introduce(member.descriptor.id(), *member.counter);
    if (member.counter->attr.sample_period == 0) return;
    member.descriptor.redirect_output(sample_rings_.at(member.counter->cpu).owner);
  }

  void connect_samplers() {
    for (const CounterSet::Member& member : samplers_->members()) connect(member);
  }

  // Only now that notifications flow is there no gap in which a mapping or a wake-up could be missed.
  void introduce_process(Pid pid) {
    const Tid living{notifiers_.members().front().tid};
    for (const process::MapEntry& mapping : process::read_maps(living))
      job_.recorder->note_mapping(pid, mapping, std::nullopt);
    if (sink_->off_cpu() != nullptr) introduce_threads(pid);
  }

  void introduce_system() {
    job_.recorder->note_name(Pid{0}, Tid{0}, "idle");
    if (sink_->off_cpu() == nullptr) return;
    for (const int pid : list_processes()) {
      const bool of_kernel = try_read_file(fmt::format("/proc/{}/cmdline", pid)).value_or("").empty();
      if (!of_kernel) introduce_threads(Pid{pid});
    }
  }

  void introduce_threads(Pid pid) {
    for (const int tid : list_threads(pid)) sink_->off_cpu()->found(pid, Tid{tid}, monotonic_now());
  }

  Count count_of(size_t index, std::span<const CounterReading> readings) {
    Count count = sum_readings(index, readings).count;
    const Count& promised = order_.promised.at(index);
    count.engine = promised.engine;
    degrade(count, promised.quality, promised.note);
    if (!complaint_.empty()) degrade(count, Quality::incomplete, complaint_);
    if (job_.periods[index] == 0) return count;

    const SampleSink::Books& books = sink_->books(index);
    if (job_.events[index].wall_clock) count.value += sink_->off_cpu()->total();
    count.lost = books.lost_in_hardware + (shape_.counts_losses ? 0 : books.lost_in_ring);
    for (const CounterReading& one : readings) {
      if (one.counter->event != index || !one.reading || one.reading->lost == 0) continue;
      if (one.counter->role == PlannedCounter::adds) {
        count.lost += one.reading->lost;
      } else {
        degrade(count, Quality::estimated, "threads switched too fast to keep the stack of every wait");
      }
    }
    judge_samples(job_.events[index], job_.periods[index], books,
                  readings.size() + sink_->forks() * context_.topology.size(), count);
    return count;
  }

  void add_event_notes(size_t index, Measurement& measurement) {
    const events::Event& event = job_.events[index];
    const auto note = [&](std::string_view text) {
      measurement.notes.push_back(fmt::format("{}: {}", event.name, text));
    };
    if (const uint64_t factor = sink_->books(index).thinner.factor(); factor > 1) {
      note(fmt::format("the period grew {}-fold to keep the trace near --max-size; weights allow for that", factor));
    }
    if (context_.kernel_allowed) return;
    if (event.encodings.front().kernel_if_allowed) {
      note("time in the kernel is counted but not sampled; that needs root, or kernel.perf_event_paranoid=1");
    }
    if (event.wall_clock)
      note("without that permission, a blocked stack ends at the first function with a frame pointer");
  }

  Order order_;
  const Job& job_;
  PlanContext context_;
  SampleShape shape_;
  std::string complaint_;
  CounterSet notifiers_;
  std::map<int, SharedRing> sample_rings_;
  std::map<int, SharedRing> notice_rings_;
  std::optional<CounterSet> samplers_;
  std::optional<SampleSink> sink_;
  std::optional<Collector> collector_;
};

}  // namespace

std::unique_ptr<Meter> make_sampling_meter(Order order) { return std::make_unique<SamplingMeter>(std::move(order)); }

}  // namespace tally::pmu::perf
