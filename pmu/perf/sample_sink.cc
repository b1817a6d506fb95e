#include "pmu/perf/sample_sink.h"

#include <algorithm>

namespace tally::pmu::perf {

bool samples_data_address(const events::Event& event) {
  return std::ranges::any_of(event.encodings, [](const events::Encoding& encoding) {
    const bool fault = encoding.config == PERF_COUNT_SW_PAGE_FAULTS ||
                       encoding.config == PERF_COUNT_SW_PAGE_FAULTS_MIN ||
                       encoding.config == PERF_COUNT_SW_PAGE_FAULTS_MAJ;
    return encoding.samples_memory || encoding.precise != 0 || encoding.most_precise ||
           encoding.type == PERF_TYPE_BREAKPOINT || (encoding.type == PERF_TYPE_SOFTWARE && fault);
  });
}

SampleSink::SampleSink(const Job& job, const Layout& layout, uint64_t size_budget)
    : job_(job), recorder_(*job.recorder), layout_(layout) {
  for (size_t i = 0; i < job.events.size(); ++i) {
    // Whoever asks for every event gets every event.
    books_.push_back({.thinner = Thinner(job.periods[i] > 1 ? size_budget : 0)});
    if (!job.events[i].wall_clock) continue;
    off_cpu_.emplace(job.periods[i], job.target.whole_system,
                     [this, i](Pid pid, Tid tid, uint64_t time, trace::ThreadState state, const CapturedStack& stack) {
                       counters_.clear();
                       emit(pid, tid, {.event = static_cast<uint16_t>(i), .time = time, .state = state}, stack);
                     });
  }
}

void SampleSink::introduce(uint64_t id, const PlannedCounter& counter) {
  const std::scoped_lock lock(mutex_);
  known_[id] = {counter.event, counter.role};
}

SampleSink::Known* SampleSink::find(uint64_t id) {
  const std::scoped_lock lock(mutex_);
  const auto known = known_.find(id);
  return known == known_.end() ? nullptr : &known->second;
}

void SampleSink::preview(const Record& record) {
  const auto* map = std::get_if<MapRecord>(&record.body);
  if (map != nullptr && !map->in_kernel) recorder_.expect_mapping(map->pid, map_entry_of(*map), record.origin.time);
}

void SampleSink::take(const Record& record) {
  if (const auto* sample = std::get_if<SampleRecord>(&record.body)) {
    take_sample(record.origin, *sample);
  } else if (const auto* lost = std::get_if<LostRecord>(&record.body)) {
    const Known* source = find(record.origin.id);
    if (source == nullptr) return;
    Books& books = books_[source->event];
    (record.type == PERF_RECORD_LOST ? books.lost_in_ring : books.lost_in_hardware) += lost->count;
  } else if (const auto* throttle = std::get_if<ThrottleRecord>(&record.body)) {
    const Known* source = find(record.origin.id);
    if (source != nullptr && throttle->stopped) ++books_[source->event].throttles;
  } else {
    take_notification(record);
  }
}

void SampleSink::take_notification(const Record& record) {
  execs_.take(record);
  if (const auto* map = std::get_if<MapRecord>(&record.body)) {
    if (!map->in_kernel) recorder_.note_mapping(map->pid, map_entry_of(*map), record.origin.time);
  } else if (const auto* name = std::get_if<NameRecord>(&record.body)) {
    if (name->exec && off_cpu_) {
      off_cpu_->forget(name->tid, record.origin.time);
      off_cpu_->started(name->pid, name->tid);
    }
    if (name->exec) recorder_.note_exec(name->pid);
    recorder_.note_name(name->pid, name->tid, name->name);
  } else if (const auto* task = std::get_if<TaskRecord>(&record.body)) {
    take_task(*task, record.origin.time);
  } else if (const auto* context_switch = std::get_if<SwitchRecord>(&record.body)) {
    if (off_cpu_) off_cpu_->switched(record.origin, *context_switch);
  }
}

void SampleSink::take_task(const TaskRecord& task, uint64_t time) {
  if (task.exit) {
    if (off_cpu_) off_cpu_->forget(task.tid, time);
    recorder_.note_exit(task.pid, task.tid);
    return;
  }
  ++forks_;
  if (off_cpu_) off_cpu_->started(task.pid, task.tid);
  recorder_.note_fork(task.parent_pid, task.parent_tid, task.pid, task.tid);
}

void SampleSink::take_sample(const Origin& origin, const SampleRecord& sample) {
  const Known* source = find(origin.id);
  if (source == nullptr) return;
  stack_.take(sample, layout_);
  if (source->role == PlannedCounter::assists) {
    if (off_cpu_) off_cpu_->leaving(origin, stack_);
    return;
  }
  const events::Event& event = job_.events[source->event];
  trace::Sample columns{.event = static_cast<uint16_t>(source->event),
                        .time = origin.time,
                        .cpu = origin.cpu ? static_cast<int>(*origin.cpu) : -1};
  if (event.wall_clock) {
    columns.state = trace::ThreadState::running;
    off_cpu_->sampled(origin, stack_);
  }
  if (sample.data_address && samples_data_address(event)) columns.data_address = sample.data_address.value;
  if (event.encodings.front().samples_memory) {
    columns.latency = sample.weight;
    columns.data_source = sample.data_source;
  }
  read_counters(sample);
  emit(origin.pid, origin.tid, columns, stack_);
}

void SampleSink::read_counters(const SampleRecord& sample) {
  counters_.clear();
  for (const Reading& reading : sample.readings) {
    Known* counter = find(reading.id);
    if (counter == nullptr || job_.periods[counter->event] != 0) continue;
    const uint64_t advance = reading.value - std::exchange(counter->last_value, reading.value);
    if (counter->role == PlannedCounter::adds) counters_.push_back({static_cast<uint16_t>(counter->event), advance});
    if (counter->role == PlannedCounter::subtracts && !counters_.empty()) {
      counters_.back().value -= std::min(counters_.back().value, advance);
    }
  }
}

void SampleSink::emit(Pid pid, Tid tid, trace::Sample columns, const CapturedStack& stack) {
  Books& books = books_[columns.event];
  books.weight += job_.periods[columns.event];
  const uint64_t stands_for = books.thinner.admit(recorder_.writer().bytes_written());
  if (stands_for == 0) return;
  columns.weight = job_.periods[columns.event] * stands_for;
  for (trace::CounterValue& counter : counters_) counter.value *= stands_for;
  columns.counters = counters_;
  recorder_.record(stack.sample(pid, tid, columns));
}

void SampleSink::caught_up(uint64_t time) {
  if (off_cpu_) off_cpu_->advance(time);
}

}  // namespace tally::pmu::perf
