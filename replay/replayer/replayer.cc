#include "replay/replayer/replayer.h"

#include <sys/resource.h>

#include "core/clock.h"
#include "core/error.h"
#include "core/files.h"
#include "core/process/names.h"
#include "core/process/syscall_result.h"
#include "core/text.h"
#include "core/trace/container.h"
#include "pmu/sampler/recorder.h"
#include "replay/guest/signals.h"
#include "replay/guest/startup.h"
#include "replay/replayer/image.h"
#include "replay/replayer/watchpoints.h"
#include "replay/replaying.h"
#include "replay/syscalls/call_memory.h"
#include "replay/x86_64/instructions.h"

namespace tally::replay {
namespace {

// How often a running thread is checked for having run past its event, and for an interrupt from the user.
constexpr uint64_t watchdog_period = 200 * one_millisecond;

// In instructions. It is not 0, so that a faulty counter is reported by its wrong ticks at the event.
constexpr uint64_t most_overrun = 10'000;

void limit_stack(process::Command& command, uint64_t size) {
  rlimit limit{};
  ::getrlimit(RLIMIT_STACK, &limit);
  limit.rlim_cur = std::min<uint64_t>(size, limit.rlim_max);
  command.before_exec.emplace_back([limit] { return ::setrlimit(RLIMIT_STACK, &limit) == 0 ? 0 : errno; });
}

std::string describe_stop(const ThreadEvent& stop) {
  if (stop.kind == ThreadEvent::signal) return "signal " + process::signal_name(stop.info.si_signo);
  if (stop.kind == ThreadEvent::varying) {
    return describe({.kind = EventKind::varying, .detail = std::string(as_text(stop.instruction))});
  }
  return describe({.kind = EventKind::syscall, .before = stop.thread->task().registers()});
}

}  // namespace

Replayer::Replayer(Recording& recording, ReplayOptions options)
    : recording_(recording), options_(std::move(options)), files_(recording) {
  recording.check_processor();
  if (recording.event(0).kind != EventKind::exec) recording.fail_invalid("it does not start with a program");
}

void Replayer::prepare(pmu::translate::SupervisorOptions& options, process::Command& command) {
  const bool simulated = !options_.simulation.empty();
  clocks_.prepare(options, options_.stops_at_ticks || simulated);
  options.codegen.pairs_calls = options_.runs_straight;
  clocks_.has_tick_deadlines = options_.stops_at_ticks;
  ticks_ = simulated ? make_simulated_ticks(options_.simulation, clocks_.ticks) : make_engine_ticks();
  options.lazy_clocks = !options_.stops_often && !simulated;
  if (options_.hashes_paths) options.codegen.instruments.push_back(&pmu::translate::path_hash_instrument());
  options.replace_program = [this](process::Tracer& tracer, process::Task& task) {
    load_image(tracer, task, recording_.event(state_.next_event), files_);
  };
  command = {.arguments = {stub_program}, .environment = std::vector<std::string>()};
  fix_layout(command);
  reset_signals(command);
  limit_stack(command, recording_.start().stack_limit);
}

void Replayer::start(Supervisor& supervisor) {
  applier_.emplace(recording_, state_, files_, control_.emplace(supervisor, clocks_));
  applier_->begin_program(state_.threads[0] = {.thread = &control_->first_thread()}, recording_.event(0));
  state_.next_event = 1;
  if (options_.runs_straight) feed_.emplace(supervisor);
}

ReplayThread* Replayer::find(uint32_t thread) {
  const auto found = state_.threads.find(thread);
  return found == state_.threads.end() ? nullptr : &found->second;
}

Moment Replayer::now() {
  const ReplayThread* replayed =
      state_.next_event < recording_.end().events ? find(recording_.event(state_.next_event).thread) : nullptr;
  return {state_.next_event, replayed != nullptr ? replayed->completed() : 0};
}

ReplayThread& Replayer::thread_of(const RecordedEvent& event) {
  if (ReplayThread* replayed = find(event.thread)) return *replayed;
  recording_.fail_invalid("an event belongs to no living thread");
}

ReplayStop Replayer::run(const Goal& goal, const Traps& traps) {
  traps_ = &traps;
  next_look_ = monotonic_now() + watchdog_period;
  wakeups_.arm(watchdog_period, watchdog_period);
  std::optional<ReplayStop> stop;
  while (!stop) stop = advance(goal);
  wakeups_.arm(0, 0);
  for (auto& [number, replayed] : state_.threads) control_->leave_call(replayed);
  return *stop;
}

// Applies the next event if its thread is there, and otherwise runs that thread to its next stop.
std::optional<ReplayStop> Replayer::advance(const Goal& goal) {
  if (pending_ && pending_->cause < now()) {
    if (pending_->kind == ReplayStop::call_return) pending_->cause = now();
    return std::exchange(pending_, std::nullopt);
  }
  if (state_.next_event == recording_.end().events) {
    if (!state_.threads.empty()) recording_.fail_invalid("it ends before the program does");
    return ReplayStop{ReplayStop::end};
  }
  const RecordedEvent& event = recording_.event(state_.next_event);
  ReplayThread& replayed = thread_of(event);
  if (!pending_) {
    if (is_at_breakpoint(replayed)) return ReplayStop{ReplayStop::breakpoint, replayed.number, now()};
    if (has_reached(goal)) return ReplayStop{ReplayStop::goal, goal.thread};
  }

  const TickSource::Approach progress = approach(replayed, event);
  if (progress.arrived) {
    // The registers of a thread in a call were checked as it went in.
    if (event.kind != EventKind::death) check(replayed, event, !replayed.in_call);
    apply(replayed, event);
    return std::nullopt;
  }
  const bool aims = goal.thread == replayed.number && goal.event.value_or(state_.next_event) == state_.next_event;
  uint64_t instructions = progress.instructions.value_or(UINT64_MAX);
  if (aims && !goal.in_ticks) instructions = std::min(instructions, goal.count);
  if (pending_) instructions = replayed.instructions + 1;
  control_->set_deadlines(replayed, instructions == UINT64_MAX ? std::nullopt : std::optional(instructions),
                          aims && goal.in_ticks ? std::optional(goal.count) : std::nullopt);
  set_traps(replayed, *traps_);
  if (feed_) feed_->open(*replayed.thread, state_.next_event, event.calls, state_.next_call);
  const ThreadEvent stop = control_->resume(replayed);
  if (feed_) pass_calls(event.calls, feed_->close());
  control_->read_clocks(replayed);
  return on_stop(replayed, event, stop, goal);
}

bool Replayer::has_reached(const Goal& goal) {
  if (goal.event && *goal.event != state_.next_event) return *goal.event < state_.next_event;
  const ReplayThread* replayed = find(goal.thread);
  return replayed == nullptr || (!goal.in_ticks && replayed->completed() >= goal.count);
}

bool Replayer::is_at_breakpoint(ReplayThread& replayed) {
  return !traps_->breakpoints.empty() && replayed.space == traps_->space && replayed.rests_at != replayed.completed() &&
         traps_->passed != now() && traps_->breaks(replayed);
}

bool Replayer::catches(const ReplayThread& replayed, long call) const {
  return replayed.space == traps_->space && traps_->catches_call && traps_->catches_call(call);
}

// A thread that stops all the time, as at a breakpoint whose condition is false, can miss every wakeup.
bool Replayer::is_interrupted(ReplayThread& replayed, const ThreadEvent& stop) {
  if (pending_ || !traps_->is_interrupted) return false;
  if (stop.kind != ThreadEvent::interrupted && monotonic_now() < next_look_) return false;
  next_look_ = monotonic_now() + watchdog_period;
  return !is_at_string_instruction(replayed.task()) && traps_->is_interrupted();
}

TickSource::Approach Replayer::approach(const ReplayThread& replayed, const RecordedEvent& event) {
  if (replayed.in_call || event.kind == EventKind::death) return {true};
  if (is_announced(event.kind)) return {};
  // With no registers to look for, the thread has not moved since its last event, or is about to be killed.
  if (!event.before) return {replayed.instructions >= event.instructions, event.instructions};
  return ticks_->approach(replayed, event);
}

// A probe only causes a stop, at which Traps::breaks() decides. They are added anew since mapping code drops them.
void Replayer::set_traps(ReplayThread& replayed, const Traps& traps) {
  const bool applies = replayed.space == traps.space;
  watch_memory(replayed, applies ? traps.watches : std::vector<Watch>());
  if (!applies) return;
  for (const Address address : traps.breakpoints) replayed.thread->add_probe(address);
  for (const Address address : probes_) {
    if (!traps.breakpoints.contains(address)) replayed.thread->remove_probe(address);
  }
  probes_.insert(traps.breakpoints.begin(), traps.breakpoints.end());
}

std::optional<ReplayStop> Replayer::on_stop(ReplayThread& replayed, const RecordedEvent& event, const ThreadEvent& stop,
                                            const Goal& goal) {
  note_watch_hit(replayed, stop);
  bool expected = false;
  if (stop.kind == ThreadEvent::syscall_entry) {
    replayed.in_call = true;
    const long call = replayed.task().registers().syscall_number();
    // A call that has blocked is entered again after every stop.
    const bool is_new = replayed.logged != replayed.instructions && traps_->passed != now();
    if (!pending_ && catches(replayed, call) && is_new)
      return ReplayStop{.kind = ReplayStop::call_entry, .thread = replayed.number, .cause = now(), .call = call};
    if (state_.next_call < event.calls.size()) return on_buffered_call(replayed, event, goal);
    expected = is_call(event.kind) || !event.before;
  } else if (stop.kind == ThreadEvent::varying) {
    expected = event.kind == EventKind::varying;
  } else if (stop.kind == ThreadEvent::signal && is_fault(stop.info) && !is_watch_trap(replayed, stop)) {
    expected = event.kind == EventKind::fault && event.result == stop.info.si_signo;
  } else {
    if (replayed.instructions > event.instructions + most_overrun) diverge(replayed, event, "has run past it");
    if (is_interrupted(replayed, stop)) return ReplayStop{ReplayStop::interrupted, replayed.number};
    const bool at_tick = stop.kind == ThreadEvent::deadline && stop.clock == clocks_.ticks && goal.in_ticks;
    return at_tick ? std::optional(ReplayStop{ReplayStop::goal, replayed.number}) : std::nullopt;
  }
  if (!expected) diverge(replayed, event, "has come to " + describe_stop(stop));
  check(replayed, event, true);
  apply(replayed, event);
  return std::nullopt;
}

// A call that was recorded without a stop has no counts to check, nor any registers but its arguments.
std::optional<ReplayStop> Replayer::on_buffered_call(ReplayThread& replayed, const RecordedEvent& next,
                                                     const Goal& goal) {
  if (goal.event == state_.next_event && goal.call == state_.next_call && !pending_)
    return ReplayStop{ReplayStop::goal, replayed.number};
  RecordedEvent event = buffered_call(next, state_.next_call);
  const Call call = Call::of(*event.before);
  call.store(event.before.emplace(replayed.task().registers()));
  event.ticks = ticks_->read(replayed);
  event.instructions = replayed.instructions;
  check(replayed, event, true);
  apply(replayed, event);
  return std::nullopt;
}

// The thread has made these without a stop, and has compared any output with the recording's.
void Replayer::pass_calls(const CallList& calls, size_t count) {
  std::string output;
  int stream = 0;
  const auto flush = [&] {
    const int descriptor = stream != 0 ? options_.output.at(stream - 1) : -1;
    if (descriptor >= 0) write_all(descriptor, output, "the program's output");
    output.clear();
  };
  for (const size_t end = std::min(state_.next_call + count, calls.size()); state_.next_call < end;
       ++state_.next_call) {
    const int next_stream = calls[state_.next_call].stream;
    if (next_stream == 0) continue;
    if (next_stream != stream) flush();
    stream = next_stream;
    for (const CallList::Piece& piece : calls.pieces(state_.next_call)) output += piece.bytes;
  }
  flush();
}

void Replayer::note_watch_hit(ReplayThread& replayed, const ThreadEvent& stop) {
  const std::optional<WatchHit> hit = take_watch_hit(replayed, stop);
  if (!hit || pending_) return;
  const Moment before{state_.next_event, replayed.instructions - (hit->is_under_way ? 0 : 1)};
  pending_ = ReplayStop{ReplayStop::watchpoint, replayed.number, before, hit->watch};
}

void Replayer::check(ReplayThread& replayed, const RecordedEvent& event, bool with_registers) {
  // A call that is taken back counts only when it is made again, which a handler delays and a kill prevents.
  const bool restarts = replayed.in_call && replayed.completed() == event.instructions &&
                        (event.kind == EventKind::handler || event.kind == EventKind::killed);
  if (ticks_->read(replayed) != event.ticks || (replayed.instructions != event.instructions && !restarts) ||
      (with_registers && !differing_registers(replayed, event).empty())) {
    diverge(replayed, event, "is not as it was recorded");
  }
}

void Replayer::diverge(ReplayThread& replayed, const RecordedEvent& event, std::string_view found) {
  const auto row = [](std::string_view name, std::string_view expected, std::string_view observed) {
    return fmt::format("  {:<14}{:>22}{:>22}\n", name, expected, observed);
  };
  std::string text = row("", "expected", "observed");
  text += row("ticks", group_digits(event.ticks), group_digits(ticks_->read(replayed)));
  text += row("instructions", group_digits(event.instructions), group_digits(replayed.instructions));
  for (const NamedRegister& named : differing_registers(replayed, event)) {
    text += row(named.name, hex({named.in(*event.before)}), hex({named.in(replayed.task().registers())}));
  }
  throw Divergence(fmt::format("the replay diverged at event {} ({}): thread {} {}", event_number(), describe(event),
                               replayed.tid, found),
                   options_.simulation.empty()
                       ? "the program had an input that was not recorded; report it with 'tally bug-report'"
                       : "'pmucheck --simulate " + options_.simulation + "' says what is wrong with the counter",
                   text + "\nStack:\n" + pmu::describe_stack(*replayed.thread));
}

void Replayer::apply(ReplayThread& replayed, const RecordedEvent& event) {
  if (event.stream != 0 && event_number() >= first_new_event_) repeat_output(replayed, event);
  if (options_.on_event) options_.on_event(replayed, event);
  if (event.kind == EventKind::syscall && !process::awaits_restart(event.result)) {
    const long call = replayed.task().registers().syscall_number();
    if (catches(replayed, call))
      pending_ = {.kind = ReplayStop::call_return, .thread = replayed.number, .cause = now(), .call = call};
  }
  // The debug registers do not see what a system call writes.
  for (const Watch& watch : traps_->watches) {
    const auto hits = [&](const MemoryWrite& write) {
      return watch.range.overlaps({write.address, write.address + write.bytes.size()});
    };
    if (replayed.space == traps_->space && event.kind != EventKind::exec && std::ranges::any_of(event.writes, hits)) {
      pending_ = ReplayStop{ReplayStop::watchpoint, replayed.number, {state_.next_event, replayed.completed()}, watch};
    }
  }
  applier_->apply(replayed, event);
  first_new_event_ = std::max(first_new_event_, event_number());
}

// The bytes come from the replayed program's memory, and only their checksum is in the recording.
void Replayer::repeat_output(ReplayThread& replayed, const RecordedEvent& event) {
  const Call call = Call::of(replayed.task().registers());
  if (!call.does(Action::writes)) recording_.fail_invalid("output comes from a call that writes none");
  const std::string bytes = transferred_bytes(call, replayed.task().memory(), event.result);
  if (event.output_checksum != 0 && event.output_checksum != trace::checksum_of(bytes)) {
    diverge(replayed, event, "has other output than was recorded");
  }
  const int descriptor = options_.output.at(event.stream - 1);
  if (descriptor < 0) return;
  write_all(descriptor, options_.marks_output ? markers_.at(event.stream - 1).mark(bytes, event_number()) : bytes,
            "the program's output");
}

void Replayer::restore(const Checkpoint& checkpoint) {
  pending_.reset();
  restore_checkpoint(checkpoint, state_, files_, *control_);
}

}  // namespace tally::replay
