#include "pmu/virtual/pmu.h"

#include <sys/syscall.h>

#include <algorithm>
#include <atomic>

#include "core/clock.h"
#include "core/process/proc_file.h"
#include "core/process/status.h"
#include "core/text.h"
#include "pmu/tracing/remapped.h"
#include "pmu/translate/supervisor/address_space.h"
#include "pmu/translate/tools/memory_events.h"

namespace tally::pmu::vpmu {
namespace {

using events::Portable;
using Place = Counter::Place;

constexpr unsigned counter_bits = 48;
// Reading without a clock takes some 0.1 ms. After this many such reads, translating anew with one has paid off.
constexpr uint64_t most_slow_reads = 500;
// As in the simulator.
constexpr uint64_t instructions_per_timer_interrupt = 250'000;

sim::Model faultless_model() {
  return {.counter = {.most_skid = 0, .shortest_countdown = 1}, .counters = SIZE_MAX / 2};
}

uint64_t number_in_proc_file(Tid tid, std::string_view name, size_t field, uint64_t otherwise) {
  const std::string text = process::read_proc_file(tid, name).value_or("");
  // In `stat` the fields follow the thread's name, which may have spaces.
  const std::vector<std::string_view> words = split_words(std::string_view(text).substr(text.rfind(')') + 1));
  return field < words.size() ? parse_unsigned(words[field]).value_or(otherwise) : otherwise;
}

bool needs_times(const PerfEvent& event) {
  constexpr uint64_t times = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
  const auto asks = [](const PerfEvent* each) { return (each->attr.read_format & times) != 0; };
  return asks(&event) || std::ranges::any_of(event.members, asks);
}

// The register starts below 0, by what is left until the overflow, and `offset` makes up the count.
void publish(const Counter& counter, bool allows_rdpmc) {
  if (counter.is_inherited || counter.event.ring_owner != &counter.event) return;
  perf_event_mmap_page& page = counter.event.ring->control();
  ++std::atomic_ref(page.lock);
  page.cap_user_rdpmc = allows_rdpmc ? 1 : 0;
  page.pmc_width = counter_bits;
  page.index = allows_rdpmc ? counter.index : 0;
  page.offset = static_cast<int64_t>(counter.hardware.read() + (page.index != 0 ? counter.hardware.remaining() : 0));
  page.time_enabled = counter.time_enabled;
  page.time_running = counter.time_running;
  ++std::atomic_ref(page.lock);
}

siginfo_t overflow_trap(const perf_event_attr& attr) {
  constexpr int trap_perf = 6;
  // What follows si_addr, which the C library does not name.
  const struct {
    uint64_t data;
    uint32_t type, flags;
  } origin{attr.sig_data, attr.type, 0};
  siginfo_t info{};
  info.si_signo = SIGTRAP;
  info.si_code = trap_perf;
  std::memcpy(reinterpret_cast<char*>(&info) + offsetof(siginfo_t, si_addr) + sizeof(void*), &origin, sizeof origin);
  return info;
}

}  // namespace

// What a stopped thread has done so far. Each figure is found only if it is needed, and then once.
class Pmu::Totals {
 public:
  Totals(Pmu& pmu, GuestThread& thread) : pmu_(pmu), thread_(thread) {}

  uint64_t of(const Formula& formula) {
    uint64_t sum = 0;
    for (const Portable event : formula.added) sum += of(event);
    for (const Portable event : formula.subtracted) sum -= of(event);
    return sum;
  }

  uint64_t of(Portable event) {
    if (const auto clock = pmu_.clocks_.find(event); clock != pmu_.clocks_.end() && thread_.has_clocks()) {
      return pmu_.supervisor_.clock(thread_, clock->second);
    }
    if (counts_ == nullptr) {
      counts_ = &pmu_.supervisor_.counts(thread_);
      ++pmu_.states_[thread_].slow_reads;
    }
    return (*counts_)[event];
  }

  // As in the kernel, an event's time passes only while its thread runs.
  uint64_t time() {
    if (!time_) time_ = number_in_proc_file(thread_.task().tid(), "schedstat", 0, 0);
    if (*time_ == 0) time_ = monotonic_now();
    return *time_;
  }

 private:
  Pmu& pmu_;
  GuestThread& thread_;
  const SoftwareCounts* counts_ = nullptr;
  std::optional<uint64_t> time_;
};

Pmu::Pmu(translate::Supervisor& supervisor, const Features& features)
    : supervisor_(supervisor),
      model_(features.faults != nullptr ? *features.faults : faultless_model()),
      features_(features),
      dice_(monotonic_now()),
      timer_phase_(dice_.roll() % instructions_per_timer_interrupt) {}

std::set<std::string> Pmu::notes() const {
  std::set<std::string> all = notes_;
  if (!has_sampled_) all.insert(notes_unless_sampled_.begin(), notes_unless_sampled_.end());
  return all;
}

PerfEvent& Pmu::add(std::unique_ptr<PerfEvent> event, GuestThread* target) {
  PerfEvent& added = *events_.emplace_back(std::move(event));
  if (added.id == 0) added.id = next_id_++;
  if (!added.is_leader()) added.leader->members.push_back(&added);
  if (target != nullptr) add_counter(added, *target);
  return added;
}

Counter& Pmu::add_counter(PerfEvent& event, GuestThread& thread) {
  Counter& counter =
      states_[thread].counters.emplace_back(Counter{.event = event,
                                                    .thread = thread,
                                                    .hardware = sim::FaultyCounter(model_.counter, dice_.roll()),
                                                    .stream_id = event.id,
                                                    .is_enabled = !event.attr.disabled,
                                                    .enables_on_exec = event.attr.enable_on_exec != 0});
  counter.hardware.set_period(event.period);
  event.counters.push_back(&counter);
  return counter;
}

void Pmu::remove_counter(Counter& counter) {
  PerfEvent& event = counter.event;
  Reading last = counter.reading();
  if (model_.forgets_group_at_exit && !event.is_leader()) last.value = 0;
  (counter.is_inherited ? event.ended_children : event.ended).add(last);
  counter.index = 0;
  publish(counter, false);
  std::erase(event.counters, &counter);
  states_[counter.thread].counters.remove_if([&](const Counter& each) { return &each == &counter; });
  // Hanging up would send the signal too.
  if (event.counters.empty() && !event.is_async) event.pipe.hang_up();
}

// A deadline that is left behind finds nothing due.
void Pmu::remove(PerfEvent& event) {
  while (!event.counters.empty()) remove_counter(*event.counters.back());
  std::erase(event.leader->members, &event);
  for (PerfEvent* member : event.members) member->leader = member;
  for (const auto& other : events_) {
    if (other->ring_owner == &event) other->ring_owner = nullptr;
  }
  exhausted_.erase(event.id);
  std::erase_if(events_, [&](const auto& each) { return each.get() == &event; });
}

// A mapping keeps an event open. When a software event is closed cannot be seen, so it goes with the rest of its group.
void Pmu::remove_closed() {
  for (const bool of_kernel : {false, true}) {
    for (size_t i = events_.size(); i-- > 0;) {
      PerfEvent& event = *events_[i];
      if (static_cast<bool>(event.kernel_event) != of_kernel) continue;
      const auto is_virtual = [](const PerfEvent* each) { return !each->kernel_event; };
      if (of_kernel ? std::ranges::none_of(event.leader->group(), is_virtual)
                    : event.pipe.is_closed() && !event.is_mapped()) {
        remove(event);
      }
    }
  }
}

bool Pmu::has_counters(const GuestThread& thread) const {
  return !events_.empty() && !states_[thread].counters.empty();
}

// Where a thread really runs changes unseen. For events that are bound to a CPU, it counts as being on the first one
// that it may use. So each event is counted once, and a thread that is pinned is where it should be.
int Pmu::cpu_of(GuestThread& thread) {
  std::optional<int>& cpu = states_[thread].cpu;
  if (!cpu) {
    supervisor_.show_own_cpus(thread);
    const std::string list = process::Status(thread.task().tid()).field("Cpus_allowed_list").value_or("");
    const std::vector<int> allowed = parse_cpu_list(list).value_or(std::vector<int>());
    cpu = allowed.empty() ? 0 : allowed.front();
  }
  return *cpu;
}

size_t Pmu::clock_for(Portable event) {
  if (!clocks_.contains(event)) clocks_[event] = supervisor_.add_clock(event);
  return clocks_.at(event);
}

void Pmu::update(GuestThread& thread) {
  if (advance(thread, true)) schedule(thread);
}

// Returns whether any counter has overflowed. All are advanced before any sample is taken, since that may read the
// rest.
bool Pmu::advance(GuestThread& thread, bool is_in_kernel) {
  Totals totals(*this, thread);
  std::vector<Counter*> overflows;
  for (Counter& counter : states_[thread].counters) {
    if (counter.place == Place::off) continue;
    if (needs_times(counter.event)) {
      const uint64_t now = std::max(totals.time(), counter.updated_at);
      const uint64_t elapsed = now - std::exchange(counter.updated_at, now);
      counter.time_enabled += elapsed;
      if (counter.place != Place::left_out) counter.time_running += elapsed;
    }
    if (counter.place != Place::counting) continue;
    // A system call that is to be made again takes back its count for a while.
    const uint64_t now = std::max(totals.of(counter.event.formula), counter.true_count);
    for (uint64_t left = now - std::exchange(counter.true_count, now); left != 0;) {
      const sim::FaultyCounter::Progress progress = counter.hardware.advance(left);
      left -= progress.events;
      if (progress.interrupted) overflows.push_back(&counter);
    }
    if (is_in_kernel && counter.hardware.enter_kernel()) overflows.push_back(&counter);
  }
  undergo_background(thread, totals);
  for (Counter* counter : overflows) overflow(*counter);
  return !overflows.empty();
}

// The occasions at which the thread does not stop are found from its totals.
void Pmu::undergo_background(GuestThread& thread, Totals& totals) {
  constexpr size_t minor_faults = 7;
  for (const sim::Miscount& fault : model_.miscounts) {
    uint64_t now = 0;
    if (fault.occasion == sim::Occasion::timer_interrupt) {
      now = (totals.of(Portable::instructions) + timer_phase_) / instructions_per_timer_interrupt;
    } else if (fault.occasion == sim::Occasion::page_fault) {
      now = number_in_proc_file(thread.task().tid(), fmt::format("task/{}/stat", thread.task().tid()), minor_faults, 0);
    }
    uint64_t& seen = states_[thread].occasions_seen[fault.occasion];
    if (now > seen) undergo(thread, fault.occasion, now - std::exchange(seen, now));
  }
}

void Pmu::undergo(GuestThread& thread, sim::Occasion occasion, uint64_t times) {
  if (model_.miscounts.empty()) return;
  uint64_t& total = occasions_[occasion];
  const uint64_t before = std::exchange(total, total + times);
  for (const sim::Miscount& fault : model_.miscounts) {
    if (fault.occasion != occasion) continue;
    const auto strikes = static_cast<int64_t>(total / fault.one_in - before / fault.one_in);
    for (Counter& counter : states_[thread].counters) {
      const Formula& formula = counter.event.formula;
      const bool is_general = formula.is_just(Portable::instructions) || formula.is_just(Portable::branches);
      const bool is_spared = formula.added.empty() || (fault.spares_ticks && !is_general);
      if (counter.place == Place::counting && !is_spared) counter.hardware.miscount(fault.error * strikes);
    }
  }
}

void Pmu::overflow(Counter& counter) {
  PerfEvent& event = counter.event;
  if (!counter.is_enabled) return;
  RecordWriter(directory_, counter, cpu_of(counter.thread)).sample();
  const bool is_last = event.overflows_left == 1;
  if (event.overflows_left != 0) --event.overflows_left;
  if (is_last) {
    counter.is_enabled = false;
    if (event.is_async) exhausted_.insert(event.id);
  }
  if (event.attr.sigtrap && !counter.thread.has_ended()) counter.thread.raise(overflow_trap(event.attr));
  if (event.ring && event.ring->take_wakeup()) return wake_readers(event);
  if (event.is_async) event.pipe.signal();
}

// Every event of the ring becomes ready, but only the one that has written to it may send a signal.
void Pmu::wake_readers(const PerfEvent& event) {
  for (const auto& other : events_) {
    if (other->ring == event.ring && (other.get() == &event || !other->is_async)) other->pipe.wake();
  }
}

void Pmu::place_group(GuestThread& thread, PerfEvent& leader, size_t& taken, Totals& totals) {
  Counter* const first = leader.counter_in(thread);
  std::vector<Counter*> group;
  for (const PerfEvent* event : leader.group()) {
    if (Counter* const counter = event->counter_in(thread)) group.push_back(counter);
  }
  const bool is_on = first != nullptr && first->is_enabled && !first->has_failed;
  const auto needed = static_cast<size_t>(std::ranges::count_if(group, &Counter::is_enabled));
  const bool is_here = leader.cpu == -1 || leader.cpu == cpu_of(thread);
  const bool fits = !leader.never_runs && model_.counters_in_use + taken + needed <= model_.counters;
  if (is_on && is_here && !fits && leader.attr.pinned) first->has_failed = true;

  for (Counter* counter : group) {
    const Place before = counter->place;
    counter->index = 0;
    if (!is_on || !counter->is_enabled || first->has_failed) {
      counter->place = Place::off;
    } else if (!fits || !is_here) {
      counter->place = Place::left_out;
    } else {
      if (before == Place::off) ++counter->starts;
      const bool stalls = model_.stalls_checkpointed && counter->event.formula.is_checkpointed && counter->starts > 1;
      counter->index = static_cast<uint32_t>(++taken);
      counter->place = stalls || taken > model_.counters_backed ? Place::stalled : Place::counting;
    }
    if (before == Place::off && counter->place != Place::off && needs_times(counter->event)) {
      counter->updated_at = totals.time();
    }
    if (before != Place::counting && counter->place == Place::counting) {
      counter->true_count = totals.of(counter->event.formula);
    }
  }
}

// Only an address space in which such events are counted pays for them.
void Pmu::prepare_code(GuestThread& thread) {
  translate::CodegenOptions& codegen = thread.space().codegen();
  bool has_changed = false;
  for (const Counter& counter : states_[thread].counters) {
    for (const Portable event : counter.event.formula.added)
      has_changed = prepare_for_event(event, codegen) || has_changed;
  }
  if (has_changed) supervisor_.retranslate(thread);
}

void Pmu::schedule(GuestThread& thread) {
  if (thread.has_ended()) return;
  if (thread.has_space()) prepare_code(thread);
  State& state = states_[thread];
  std::vector<PerfEvent*> leaders;
  for (const Counter& counter : state.counters) {
    if (std::ranges::count(leaders, counter.event.leader) == 0) leaders.push_back(counter.event.leader);
  }
  std::ranges::stable_partition(leaders, [](const PerfEvent* leader) { return leader->attr.pinned != 0; });
  Totals totals(*this, thread);
  size_t taken = 0;
  for (PerfEvent* leader : leaders) place_group(thread, *leader, taken, totals);
  for (const Counter& counter : state.counters) publish(counter, model_.direct_read_bits != 0);
  set_deadlines(thread);

  const auto follows_thread = [](const Counter& counter) { return counter.event.cpu == -1; };
  if (!thread.has_space()) return;
  if (!std::ranges::all_of(state.counters, follows_thread)) thread.space().watch_syscall(SYS_sched_setaffinity);
  if (follows_mappings(thread)) thread.space().watch_syscall(SYS_mmap);
}

void Pmu::set_deadlines(GuestThread& thread) {
  if (!can_sample() || !thread.has_space()) return;
  State& state = states_[thread];
  std::map<size_t, uint64_t> distances;
  for (const Counter& counter : state.counters) {
    if (counter.place != Place::counting || counter.event.formula.added.empty()) continue;
    const uint64_t distance = counter.hardware.until_interrupt();
    if (distance == sim::FaultyCounter::never && state.slow_reads < most_slow_reads) continue;
    const std::span<const Portable> pace = counter.event.formula.pace();
    const uint64_t share = distance == sim::FaultyCounter::never ? distance : (distance - 1) / pace.size() + 1;
    for (const Portable event : pace) {
      const auto [place, is_new] = distances.try_emplace(clock_for(event), share);
      place->second = std::min(place->second, share);
    }
  }
  if (!distances.empty()) supervisor_.start_clocks(thread);
  for (const auto& [event, clock] : clocks_) {
    const auto found = distances.find(clock);
    const bool is_due = found != distances.end() && found->second != sim::FaultyCounter::never;
    supervisor_.set_deadline(thread, clock,
                             is_due ? std::optional(supervisor_.clock(thread, clock) + found->second) : std::nullopt);
  }
}

bool Pmu::deadline(GuestThread& thread, size_t clock) {
  if (std::ranges::count(clocks_, clock, &decltype(clocks_)::value_type::second) == 0) return false;
  // An event that has been closed must stop costing time, but looking for such events costs some too.
  constexpr uint64_t deadlines_per_look = 64;
  if (dice_.roll() % deadlines_per_look == 0) remove_closed();
  advance(thread, false);
  schedule(thread);
  return true;
}

std::optional<uint64_t> Pmu::read_register(GuestThread& thread, uint32_t number) {
  State& state = states_[thread];
  const auto is_mapped_here = [&](const auto& event) { return event->ring_owner == event.get(); };
  if (model_.direct_read_bits == 0 || std::ranges::none_of(events_, is_mapped_here)) return std::nullopt;
  if (advance(thread, false) || state.slow_reads == most_slow_reads) schedule(thread);
  for (const Counter& counter : state.counters) {
    if (counter.index != number + 1 || counter.event.ring_owner != &counter.event) continue;
    const uint64_t bits = std::min<uint64_t>(model_.direct_read_bits, counter_bits);
    return (counter.hardware.read() - counter.event.ring->control().offset) & ((uint64_t{1} << bits) - 1);
  }
  return 0;
}

void Pmu::write_records(GuestThread& thread, const std::function<void(RecordWriter&)>& write) {
  for (const Counter& counter : states_[thread].counters) {
    if (!counter.event.ring || counter.place == Place::off) continue;
    if (counter.event.cpu != -1 && counter.event.cpu != cpu_of(thread)) continue;
    RecordWriter writer(directory_, counter, cpu_of(thread));
    write(writer);
    if (counter.event.ring->take_wakeup()) wake_readers(counter.event);
  }
}

bool Pmu::follows_mappings(const GuestThread& thread) const {
  return has_counters(thread) && std::ranges::any_of(states_[thread].counters, [](const Counter& counter) {
           return counter.event.attr.mmap || counter.event.attr.mmap2 || counter.event.attr.mmap_data;
         });
}

void Pmu::write_mappings(GuestThread& thread, AddressRange range) {
  if (!follows_mappings(thread) || !thread.has_space()) return;
  for (const process::MapEntry& entry :
       read_maps_in(thread.task().tid(), range).value_or(std::vector<process::MapEntry>())) {
    if (thread.space().overlaps_own_memory(entry.range)) continue;
    write_records(thread, [&](RecordWriter& writer) { writer.mapping(entry); });
  }
}

void Pmu::begins(GuestThread& thread, GuestThread* parent) {
  directory_.add(thread);
  if (events_.empty()) return;
  remove_closed();
  parent != nullptr ? inherit(thread, *parent) : program_loaded(thread);
}

void Pmu::inherit(GuestThread& child, GuestThread& parent) {
  write_records(parent, [&](RecordWriter& writer) { writer.fork(child); });
  const bool is_thread = child.task().pid() == parent.task().pid();
  for (const Counter& original : states_[parent].counters) {
    const perf_event_attr& attr = original.event.leader->attr;
    if (!attr.inherit || (attr.inherit_thread && !is_thread)) continue;
    Counter& copy = add_counter(original.event, child);
    copy.stream_id = next_id_++;
    copy.is_inherited = true;
    copy.is_enabled = original.is_enabled;
    copy.enables_on_exec = original.enables_on_exec;
  }
  schedule(child);
}

void Pmu::program_loaded(GuestThread& thread) {
  update(thread);
  std::list<Counter>& counters = states_[thread].counters;
  for (auto next = counters.begin(); next != counters.end();) {
    Counter& counter = *next++;
    if (std::exchange(counter.enables_on_exec, false)) {
      counter.is_enabled = true;
      counter.event.follow_group();
    }
    if (counter.event.attr.remove_on_exec) remove_counter(counter);
  }
  schedule(thread);
  write_records(thread, [](RecordWriter& writer) { writer.name(true); });
  write_mappings(thread, {{0}, {INT64_MAX}});
}

void Pmu::thread_ending(GuestThread& thread) {
  if (has_counters(thread)) {
    advance(thread, true);
    write_records(thread, [](RecordWriter& writer) {
      writer.exit();
      writer.final_count();
    });
    for (std::list<Counter>& counters = states_[thread].counters; !counters.empty();) remove_counter(counters.back());
  }
  states_.erase(thread);
  directory_.remove(thread);
}

}  // namespace tally::pmu::vpmu
