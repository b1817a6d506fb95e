#include "pmu/translate/supervisor/event_logs.h"

#include <sys/mman.h>

#include <atomic>

#include "core/clock.h"
#include "pmu/translate/code/position.h"

namespace tally::pmu::translate {
namespace {

constexpr uint64_t event_log_span = uint64_t{2} * TALLY_EVENT_LOG_SIZE;
// Deeper stacks are left to the supervisor, so that the last record of a log always fits.
constexpr size_t most_logged_frames = 16384;
// With more watched bytes than this, too many addresses would pass a filter by their lowest bits.
constexpr uint64_t most_finely_filtered = 4096;
constexpr uint64_t sweep_period = 250'000'000;  // nanoseconds

GuestThread& as_guest(Thread& thread) { return static_cast<GuestThread&>(thread); }

uint64_t start_of_log(uint64_t position) { return align_down(position, event_log_span); }

}  // namespace

void EventLogs::add_probe(Thread& thread, Address address, InlineNeeds needs) {
  GuestThread& guest = as_guest(thread);
  if (!guest.has_space()) return;
  if (needs != 0 && (needs & needs::stop) == 0) activate();
  if ((needs & needs::result) != 0) {
    activate();
    add_instrument(guest.space(), return_instrument());
  }
  probes_.add(guest, address, needs);
}

void EventLogs::watch(Thread& thread, std::span<const WatchedRange> ranges) {
  GuestThread& guest = as_guest(thread);
  if (!guest.has_space() || std::ranges::equal(ranges, states_[guest].watches.ranges())) return;
  if (ranges.size() > WatchedRange::most_in_thread) {
    throw Error(fmt::format("the translate engine can watch {} ranges of memory at once, and not {}",
                            WatchedRange::most_in_thread, ranges.size()),
                "watch fewer, or one range that holds several");
  }
  activate();
  if (!ranges.empty()) check_accesses(guest.space(), ranges);
  states_[guest].watches.set(guest.area(), ranges);
}

void EventLogs::add_instrument(AddressSpace& space, const InlineInstrument& instrument,
                               const InlineInstrument* replaced) {
  std::vector<const InlineInstrument*>& instruments = space.codegen().instruments;
  if (std::ranges::count(instruments, &instrument) != 0) return;
  std::erase(instruments, replaced);
  instruments.push_back(&instrument);
  cache_.retire_all(space);
}

// The checks of an address space only grow, since each change costs all its translations.
void EventLogs::check_accesses(AddressSpace& space, std::span<const WatchedRange> ranges) {
  WatchChecks checks;
  const InlineInstrument* current = nullptr;
  for (const auto& [its_checks, instrument] : watch_instruments_) {
    if (std::ranges::count(space.codegen().instruments, instrument.get()) == 0) continue;
    checks = its_checks;
    current = instrument.get();
  }
  uint64_t bytes = 0;
  for (const WatchedRange& watched : ranges) {
    checks.reads |= watched.reads_too;
    checks.stack |= watched.may_be_stack;
    bytes += std::min(watched.range.size(), most_finely_filtered + 1);
  }
  checks.coarse |= bytes > most_finely_filtered;

  auto known = std::ranges::find_if(watch_instruments_, [&](const auto& each) { return each.first == checks; });
  if (known == watch_instruments_.end()) {
    known = watch_instruments_.emplace(known, checks, make_watch_instrument(checks, space.codegen().find_accesses));
  }
  add_instrument(space, *known->second, current);
}

void EventLogs::learn_frame(Thread& thread, Address site, const symbols::UnwindRule& rule) {
  GuestThread& guest = as_guest(thread);
  const std::optional<FrameRule> simple = simplify(rule);
  if (!simple || !is_active_ || !guest.has_space()) return;
  State& state = states_[guest];
  for (; state.frames_known < state.frames->size(); ++state.frames_known) {
    const auto& [known_site, known_rule] = (*state.frames)[state.frames_known];
    state.frame_table.add(guest.area(), known_site, known_rule);
  }
  if (!state.frame_table.add(guest.area(), site, *simple) || state.frames->size() >= FrameTable::capacity / 2) return;
  state.frames->emplace_back(site, *simple);
  ++state.frames_known;
}

void EventLogs::forget_frames(Thread& thread) {
  if (!is_active_ || !as_guest(thread).has_space()) return;
  for (const GuestThread* each : as_guest(thread).space().threads()) {
    State& state = states_[*each];
    state.frame_table.clear(each->area());
    state.frames->clear();
    state.frames_known = 0;
  }
}

void EventLogs::activate() {
  if (std::exchange(is_active_, true)) return;
  stamps_.emplace();
  const std::vector<ClockOptions>& clocks = run_.options.codegen.clocks;
  const auto ticks = std::ranges::find(clocks, events::Portable::cond_branches, &ClockOptions::event);
  if (ticks != clocks.end()) tick_clock_ = ticks - clocks.begin();
  // The ticks of an event can be worked out only while its thread is stopped.
  if (!tick_clock_ && run_.interest.stack_depth != 0) next_sweep_ = monotonic_now() + sweep_period;
  for (GuestThread* thread : all_threads_()) begin(*thread);
}

void EventLogs::begin(GuestThread& thread) {
  if (is_active_ && thread.has_space()) prepare(thread);
}

void EventLogs::prepare(GuestThread& thread) {
  State& state = states_[thread];
  for (const GuestThread* other : thread.space().threads()) {
    if (!state.frames) state.frames = states_[*other].frames;
  }
  if (!state.frames) {
    state.frames = std::make_shared<Frames>();
    thread.task().memory().write({TALLY_EVENT_ROUTINES}, event_routines_code());
  }
  const ThreadArea& area = thread.area();
  area.word(TALLY_EVENT_POSITION) = state.read_to = TALLY_EVENT_LOGS;
  const size_t frames = std::min(run_.interest.stack_depth, most_logged_frames) + 1;
  area.word(TALLY_EVENT_STACK_SIZE) = frames * sizeof(Address);
  area.word(TALLY_EVENT_WANTS_DEEPER) = run_.interest.stack_depth >= frames ? 1 : 0;
  for (size_t part = 0; part < 3; ++part) {
    const bool is_used = tick_clock_ && part < run_.options.codegen.slots_per_clock();
    area.word(TALLY_EVENT_CLOCK_PARTS + part * sizeof(uint64_t)) =
        is_used ? clock_slot(*tick_clock_ + part) : TALLY_EVENT_ZERO;
  }
  state.watches.set(area, {});
}

void EventLogs::end(GuestThread& thread) {
  drain(thread);
  states_.erase(thread);
  if (!is_active_) return;
  // Another thread may get the area.
  check_os(
      ::madvise(thread.area().data() + TALLY_EVENT_MEMORY, TALLY_EVENT_MEMORY_END - TALLY_EVENT_MEMORY, MADV_REMOVE),
      "clear a thread's log of events");
}

std::span<uint8_t> EventLogs::take_records(GuestThread& thread) {
  const uint64_t end = std::atomic_ref(thread.area().word(TALLY_EVENT_POSITION)).load(std::memory_order_acquire);
  const uint64_t begin = std::exchange(states_[thread].read_to, end);
  if (end < begin || start_of_log(end) != start_of_log(begin)) throw overwritten_event_log();
  return {thread.area().data() + begin, end - begin};
}

void EventLogs::drain(GuestThread& thread) {
  if (is_active_ && thread.has_space()) deliver(thread, take_records(thread));
}

void EventLogs::drain_all(AddressSpace& space) {
  for (GuestThread* thread : space.threads()) drain(*thread);
}

void EventLogs::sweep_if_due() {
  if (!next_sweep_ || monotonic_now() < *next_sweep_) return;
  for (GuestThread* thread : all_threads_()) drain(*thread);
  next_sweep_ = monotonic_now() + sweep_period;
}

void EventLogs::on_trap(GuestThread& thread, const std::function<void()>& resume) {
  const ThreadArea& area = thread.area();
  process::Registers& registers = thread.task().change_registers();
  restore_after_trap(registers, area.data());
  registers.set_pc({area.word(TALLY_EVENT_RESUME)});
  thread.set_stop(GuestThread::Stop::cancelled_call);

  const std::span<uint8_t> records = take_records(thread);
  uint64_t& position = area.word(TALLY_EVENT_POSITION);
  if ((position & TALLY_EVENT_LOG_SIZE) != 0 && area.word(TALLY_EVENT_PENDING) == 0) {
    const bool is_first = start_of_log(position) == TALLY_EVENT_LOGS;
    position = states_[thread].read_to = TALLY_EVENT_LOGS + (is_first ? event_log_span : 0);
  }
  // If it has stopped only for a full log, it can fill the other while this one is read. Its clock must hold still.
  const bool can_run = std::exchange(area.word(TALLY_EVENT_STOP), 0) == TALLY_EVENT_LOG_SIZE && !tick_clock_;
  if (can_run) resume();
  deliver(thread, records);
  if (!can_run) resume();
}

uint64_t EventLogs::ticks_since(GuestThread& thread, const EventRecord& record) const {
  // The slots count down.
  uint64_t ticks = record.word(TALLY_RECORD_CLOCK);
  for (size_t part = 0; part < run_.options.codegen.slots_per_clock(); ++part) {
    ticks -= thread.area().clock(*tick_clock_ + part);
  }
  if (!record.has(TALLY_EVENT_ACCESS)) return ticks;
  // A block is charged as it begins, for a jump that comes after the access.
  const Address place{record.word(TALLY_RECORD_RESUME)};
  const Position position = locate(thread.space().unit_with_arena_at(place), thread.area(), place);
  if (!position.is_in_body()) return ticks;
  const NodeId body = position.is_in(NodeKind::prefix) ? position->subject() : position.node;
  return ticks + (is_conditional(position.unit->graph()[body].op()) ? 1 : 0);
}

void EventLogs::begin_occasion(GuestThread& thread, const EventRecord& record) {
  const bool has_stack = record.has(TALLY_EVENT_STACK);
  occasion_.time = has_stack ? stamps_->time_of(record.word(TALLY_RECORD_TIME)) : 0;
  occasion_.ticks_ago = has_stack && tick_clock_ ? ticks_since(thread, record) : 0;
  occasion_.stack = record.stack();
  occasion_.unwind_from = nullptr;
  occasion_.watches.clear();
  if (!record.has(TALLY_EVENT_NOT_UNWOUND)) return;
  const Address pc{record.word(TALLY_RECORD_INSTRUCTION)};
  occasion_.unwind_from = &registers_.emplace_back(registers_from_log(record.registers(), pc));
}

void EventLogs::deliver(GuestThread& thread, std::span<uint8_t> records) {
  constexpr size_t batch_size = 256;
  uint64_t& missed_flag = thread.area().word(TALLY_EVENT_MISSED);
  bool has_missed = missed_flag != 0 && std::atomic_ref(missed_flag).exchange(0) != 0;
  while (!records.empty()) {
    const EventRecord record(records);
    records = records.subspan(record.size());
    if (!record.has(TALLY_EVENT_SAME_INSTRUCTION)) begin_occasion(thread, record);
    LoggedEvent& event = batch_.emplace_back(LoggedEvent{.time = occasion_.time,
                                                         .ticks_ago = occasion_.ticks_ago,
                                                         .stack = occasion_.stack,
                                                         .unwind_from = occasion_.unwind_from});
    const EventRecord::Outcome outcome = record.read(event);
    has_missed |= outcome == EventRecord::Outcome::unknown;
    const bool is_access = event.kind == LoggedEvent::access;
    const bool is_repeat = is_access && std::ranges::count(occasion_.watches, event.watch) != 0;
    const bool is_news = outcome == EventRecord::Outcome::happened && !is_repeat;
    if (is_news && is_access) occasion_.watches.push_back(event.watch);
    if (is_news && record.has(TALLY_EVENT_STOPS)) states_[thread].watch_hits.push_back(event.watch);
    if (!is_news || record.has(TALLY_EVENT_STOPS)) batch_.pop_back();
    if (batch_.size() < batch_size && !records.empty()) continue;
    run_.observer.events_logged(thread, batch_);
    batch_.clear();
  }
  registers_.clear();
  if (has_missed && !states_[thread].watches.ranges().empty()) run_.observer.accesses_missed(thread);
}

bool EventLogs::stop_after_logging(GuestThread& thread) const {
  if (!is_active_) return false;
  const Address pc = thread.task().registers().pc();
  const bool will_stop =
      thread.area().word(TALLY_EVENT_PENDING) != 0 || (is_in_event_routines(pc) && will_see_stop_request(pc));
  if (will_stop) thread.area().word(TALLY_EVENT_STOP) |= 1;
  return will_stop;
}

bool EventLogs::absorb_fault(GuestThread& thread) {
  if (!is_active_) return false;
  process::Task& task = thread.task();
  if (const std::optional<Address> handler = event_fault_handler(task.registers().pc())) {
    task.change_registers().set_pc(*handler);
    return true;
  }
  // The instruction has not happened, unless it is a string instruction, whose rounds so far have.
  const ThreadArea& area = thread.area();
  const uint64_t end = std::exchange(area.word(TALLY_EVENT_PENDING), 0);
  area.word(TALLY_EVENT_STOP_LATER) = 0;
  const uint64_t begin = states_[thread].read_to;
  if (end <= begin || (area.word(TALLY_EVENT_WHAT) & TALLY_EVENT_REPEATS) == 0) return false;
  if (start_of_log(end) != start_of_log(begin)) throw overwritten_event_log();
  const std::span<uint8_t> records(area.data() + begin, end - begin);
  for (std::span<uint8_t> rest = records; !rest.empty();) {
    const EventRecord record(rest);
    record.complete(rounds_left(task.registers()), task.memory());
    rest = rest.subspan(record.size());
  }
  deliver(thread, records);
  return false;
}

}  // namespace tally::pmu::translate
