#include "pmu/perf/thread_ledger.h"

#include <algorithm>
#include <bit>

#include "pmu/perf/open_failure.h"

namespace tally::pmu::perf {
namespace {

// Every user may lock 516 KB for each CPU.
constexpr size_t notification_ring_size = size_t{128} << 10;
constexpr size_t final_count_rings_size = size_t{256} << 10;
constexpr uint32_t ledger_wakeup_bytes = 2048;
constexpr uint64_t ledger_round_time = 200'000'000;

void wake_early(perf_event_attr& attr) {
  attr.watermark = true;
  attr.wakeup_watermark = ledger_wakeup_bytes;
}

}  // namespace

void ThreadLedger::prepare(Plan& plan) {
  for (PlannedCounter& counter : plan) {
    counter.attr.inherit_stat = true;
    wake_early(counter.attr);
  }
}

ThreadLedger::ThreadLedger(Pid first, const CounterSet& counters, const std::vector<int>& cpus)
    : collector_(*this, ledger_round_time) {
  row(first, main_thread(first));
  perf_event_attr attr = make_dummy_attr();
  attr.inherit = attr.enable_on_exec = attr.task = attr.comm = attr.mmap = true;
  wake_early(attr);
  for (const int cpu : cpus) {
    add_ring(notifiers_.emplace_back(open_or_throw(attr, Scope::thread(main_thread(first), cpu), "by thread")), attr,
             notification_ring_size);
  }
  // A ring must never have two writers at once. Final counts are written from any CPU, under a lock of their counter,
  // so each counter has a ring to itself.
  const size_t size = std::bit_floor(final_count_rings_size * cpus.size() / counters.members().size());
  for (const CounterSet::Member& member : counters.members()) {
    if (member.counter->role == PlannedCounter::assists) continue;
    counters_[member.descriptor.id()] = member.counter;
    add_ring(member.descriptor, member.counter->attr, std::min(size, notification_ring_size));
  }
  collector_.start();
}

void ThreadLedger::add_ring(const Descriptor& event, const perf_event_attr& attr, size_t size) {
  collector_.add(event.fd(), Ring(event, size, size / 4), Layout::of(attr), true);
}

ThreadLedger::Row& ThreadLedger::row(Pid pid, Tid tid) {
  Row*& known = by_id_[{pid, tid}];
  if (known == nullptr) known = &rows_.emplace_back(Row{.pid = pid, .tid = tid});
  return *known;
}

void ThreadLedger::take(const Record& record) {
  execs_.take(record);
  if (const auto* task = std::get_if<TaskRecord>(&record.body)) {
    Row& thread = row(task->pid, task->tid);
    thread.running = !task->exit;
    if (!task->exit) thread.name = row(task->parent_pid, task->parent_tid).name;
  } else if (const auto* name = std::get_if<NameRecord>(&record.body)) {
    row(name->pid, name->tid).name = name->name;
    if (!name->exec) return;
    // Whichever thread execs takes the process's id, and is the only one left.
    for (auto other = by_id_.lower_bound({name->pid, Tid{}}); other != by_id_.end(); ++other) {
      if (other->first.first != name->pid) break;
      other->second->running = other->second->tid == name->tid;
    }
  } else if (const auto* map = std::get_if<MapRecord>(&record.body)) {
    mapped_files_.emplace(map->path);
  } else if (const auto* read = std::get_if<ReadRecord>(&record.body)) {
    const auto counter = counters_.find(record.origin.id);
    if (counter == counters_.end()) return;
    const auto value = static_cast<int64_t>(read->readings.front().value);
    row(read->pid, read->tid).values[counter->second->event] +=
        counter->second->role == PlannedCounter::adds ? value : -value;
  }
}

std::string ThreadLedger::gap() const {
  if (collector_.overflowed()) return "threads came and went too fast to list them all; the totals include every one";
  const auto others = std::ranges::subrange(rows_.begin() + 1, rows_.end());
  if (const auto running = std::ranges::count_if(others, &Row::running); running != 0) {
    return fmt::format("{} of the program's threads outlived it; the totals include their work up to its exit",
                       running);
  }
  if (std::ranges::none_of(others, [](const Row& thread) { return thread.values.empty(); })) return {};
  return "this kernel gives counts by thread only to a tracer (--trace-threads always); the totals include every "
         "thread";
}

void ThreadLedger::share_out(size_t event, const EventSum& sum, Measurement& measurement) const {
  uint64_t rest = sum.count.value;
  for (const Row& thread : rows_) {
    ThreadCounts& counts = measurement.thread(thread.pid, thread.tid);
    if (counts.name.empty()) counts.name = thread.name;
    const auto value = thread.values.find(event);
    if (value == thread.values.end() || &thread == &rows_.front()) continue;
    const auto unscaled = static_cast<__uint128_t>(std::max<int64_t>(value->second, 0));
    counts.values[event] = sum.raw == 0 ? 0 : static_cast<uint64_t>(unscaled * sum.count.value / sum.raw);
    rest -= std::min(rest, counts.values[event]);
  }
  if (gap().empty()) measurement.thread(rows_.front().pid, rows_.front().tid).values[event] = rest;
}

}  // namespace tally::pmu::perf
