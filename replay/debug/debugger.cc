#include "replay/debug/debugger.h"

#include <algorithm>
#include <cstring>

#include "core/escape.h"
#include "replay/replayer/processes.h"

namespace tally::replay {
namespace {

ReplayOptions for_debugging(ReplayOptions options) {
  options.stops_at_ticks = options.stops_often = true;
  return options;
}

}  // namespace

Debugger::Debugger(Recording& recording, const Destination& destination, ReplayOptions options)
    : recording_(recording),
      timeline_(recording),
      first_place_(find_place(recording, timeline_, destination)),
      session_(recording, timeline_, for_debugging(std::move(options))),
      replayer_(session_.replayer()),
      seeker_(session_, timeline_) {
  const ReplayThread& replayed = seeker_.seek(first_place_);
  space_ = replayed.space;
  index_events();
  const uint64_t event = first_place_.earliest.event;
  destination.crash ? report(stop_for_signal(event), event) : report({DebugStop::step, replayed.number});
}

void Debugger::index_events() {
  beginning_ = end_ = timeline_.start_of(std::min(space_ + 1, timeline_.size() - 1));
  const RecordedEvent& first = recording_.event(space_);
  first_thread_ = first.kind == EventKind::spawn ? static_cast<uint32_t>(first.result) : first.thread;
  std::map<uint32_t, EventKind> previous;
  for (uint64_t event = beginning_.event; event < timeline_.size(); ++event) {
    const Timeline::Segment& segment = timeline_[event];
    if (segment.space != space_) continue;
    end_ = timeline_.end_of(event);
    if (segment.kind == EventKind::killed) continue;
    const bool follows_fault = std::exchange(previous[segment.thread], segment.kind) == EventKind::fault;
    const bool takes_signal = segment.kind == EventKind::handler || segment.kind == EventKind::death;
    if (segment.kind == EventKind::fault || (takes_signal && !follows_fault)) signal_events_.insert(event);
  }
}

std::vector<ReplayThread*> Debugger::threads() {
  std::vector<ReplayThread*> found;
  for (const auto& [number, replayed] : replayer_.state().threads) {
    if (replayed.space == space_) found.push_back(replayer_.find(number));
  }
  return found;
}

const RecordedEvent& Debugger::exec_event() { return exec_of_space(recording_, timeline_, space_); }

std::string Debugger::describe_now() {
  return diversion_ ? origin_.description : describe_moment(replayer_, recording_, timeline_, current_thread());
}

void Debugger::go_forward(std::optional<uint32_t> stepper, bool alone) {
  Traps traps = requests.as_traps(space_, is_interrupted);
  if (const std::optional<uint32_t> redirected = diversion_ ? diversion_->redirected_thread() : std::nullopt) {
    last_stop_ = diversion_->run(*replayer_.find(stepper.value_or(*redirected)), stepper.has_value(), traps);
    return;
  }
  end_diversion();
  const Moment start = seeker_.now();
  Limit limit = next_limit(start, alone ? stepper : std::nullopt);
  if (stepper) {
    const Moment next = timeline_.step_forward(*stepper, start.event, replayer_.find(*stepper)->completed());
    // A fault belongs to the instruction that is stepped, and all else comes after it.
    const bool is_fault = limit.signal_event && timeline_[*limit.signal_event].kind == EventKind::fault;
    if (next < limit.moment || (next == limit.moment && !is_fault && start < next))
      limit = {next, {DebugStop::step, *stepper}};
  }
  traps.passed = replayer_.now();
  ReplayStop stop = seeker_.advance(limit.moment, traps);
  while (stepper && alone && stop.thread != *stepper && stop.kind != ReplayStop::goal &&
         stop.kind != ReplayStop::interrupted) {
    traps.passed = stop.cause;
    stop = seeker_.advance(limit.moment, traps);
  }
  stop.kind == ReplayStop::goal ? report(limit.stop, limit.signal_event) : report(DebugStop::of(stop));
}

// The next signal that is worth a stop, or else the end.
Debugger::Limit Debugger::next_limit(Moment start, std::optional<uint32_t> only_thread) {
  for (auto at = signal_events_.lower_bound(start.event); at != signal_events_.end(); ++at) {
    const Timeline::Segment& segment = timeline_[*at];
    if (*at == reported_signal_event_ || (passed_signals.contains(segment.signal) && segment.kind != EventKind::death))
      continue;
    if (segment.kind == EventKind::handler && only_thread.value_or(segment.thread) != segment.thread) continue;
    // Only the instruction itself shows that a fault is due, so the replay must try it.
    const bool is_tried = segment.kind == EventKind::fault && *at < end_.event;
    return {is_tried ? timeline_.start_of(*at + 1) : timeline_.end_of(*at), stop_for_signal(*at), *at};
  }
  return {end_, {DebugStop::end, timeline_[end_.event].thread}};
}

DebugStop Debugger::stop_for_signal(uint64_t event) {
  DebugStop stop{DebugStop::signal, timeline_[event].thread, timeline_[event].signal};
  // The first release recorded the siginfo_t only with a fault, which a death then follows.
  const std::vector<uint64_t>& events = timeline_.threads().at(stop.thread).events;
  const auto at = std::ranges::lower_bound(events, event);
  const bool after_fault = timeline_[event].kind == EventKind::death && at != events.begin() &&
                           timeline_[*std::prev(at)].kind == EventKind::fault;
  const std::string& detail = recording_.event(after_fault ? *std::prev(at) : event).detail;
  siginfo_t info{};
  if (detail.size() == sizeof info) std::memcpy(&info, detail.data(), sizeof info);
  if (info.si_signo == stop.signal_number) stop.signal_info = detail;
  return stop;
}

void Debugger::step_back(uint32_t thread) {
  end_diversion();
  const Moment start = seeker_.now();
  const std::optional<Moment> before = timeline_.step_back(thread, start.event, replayer_.find(thread)->completed());
  if (!before || *before < beginning_) return report({DebugStop::beginning, thread});
  seeker_.seek(*before);
  if (requests.watches.empty()) return report({DebugStop::step, thread});
  // Only running the instruction shows whether it touches what is watched.
  const ReplayStop stop = replayer_.run(timeline_.goal_at(start), {.space = space_, .watches = requests.watches});
  seeker_.seek(*before);
  const bool touches = stop.kind == ReplayStop::watchpoint && stop.thread == thread;
  report(touches ? DebugStop::of(stop) : DebugStop{DebugStop::step, thread});
}

void Debugger::go_back(const StopRequests& wanted) {
  end_diversion();
  for (Moment until = seeker_.now(); beginning_ < until && !wanted.empty(); until = scan_.from) {
    if (scan_.requests != wanted || until <= scan_.from || scan_.until < until) {
      std::optional<Scan> scan = scan_before(until, wanted);
      if (!scan) {
        seeker_.seek(until);
        return report({DebugStop::signal, last_stop_.thread, SIGINT});
      }
      scan_ = std::move(*scan);
    }
    const auto later = std::ranges::lower_bound(scan_.hits, until, {}, &ReplayStop::cause);
    if (later == scan_.hits.begin()) continue;
    seeker_.seek(std::max(std::prev(later)->cause, beginning_));
    return report(DebugStop::of(*std::prev(later)));
  }
  seeker_.seek(beginning_);
  report({DebugStop::beginning, last_stop_.thread});
}

// It starts at the checkpoint before `until`, or later where stops are so dense that most are of no interest. Nothing
// if the user interrupts.
std::optional<Debugger::Scan> Debugger::scan_before(Moment until, const StopRequests& wanted) {
  constexpr size_t many_hits = 200;
  seeker_.return_to_checkpoint_before(until, false);
  Scan scan{wanted, seeker_.now(), until};
  Traps traps = wanted.as_traps(space_, is_interrupted);
  for (ReplayStop stop; (stop = seeker_.advance(until, traps)).kind != ReplayStop::goal;) {
    if (stop.kind == ReplayStop::interrupted) return std::nullopt;
    if (stop.kind == ReplayStop::breakpoint || stop.kind == ReplayStop::call_entry) traps.passed = stop.cause;
    if (stop.cause < until) scan.hits.push_back(stop);
    if (scan.hits.size() < many_hits) continue;
    const uint64_t here = timeline_.effort_at(seeker_.now());
    const uint64_t left = timeline_.effort_at(until) - here;
    const Moment further = timeline_.moment_at(here + left - left / 4);
    const uint64_t spent = here - timeline_.effort_at(scan.hits[scan.hits.size() - many_hits].cause);
    if (left / 4 <= spent || further <= seeker_.now() || until <= further) continue;
    seeker_.advance(further);
    seeker_.keep_checkpoint();
    scan = {wanted, seeker_.now(), until};
  }
  return scan;
}

void Debugger::go_to(const Place& place) {
  end_diversion();
  report({DebugStop::arrival, seeker_.seek(place).number, 0});
}

Place Debugger::find(const Destination& destination) {
  const Place place = find_place(recording_, timeline_, destination);
  if (beginning_ <= place.earliest && place.earliest <= end_) return place;
  throw Error(fmt::format("that is {} this process's program",
                          place.earliest < beginning_ ? "before the start of" : "after the end of"),
              fmt::format("open it with: tally replay {} {} {} --debug", printable(quote_shell(recording_.path())),
                          destination.tick ? "--to-tick" : "--to-event",
                          destination.tick.value_or(destination.event.value_or(0))));
}

Place Debugger::keep_place() {
  if (diversion_) return place_at(timeline_, origin_.moment, origin_.stop.thread);
  seeker_.keep_checkpoint();
  return place_at(timeline_, seeker_.now(), last_stop_.thread);
}

Diversion& Debugger::divert() {
  if (diversion_) return *diversion_;
  // If there can be no checkpoint here, the way back starts at an earlier one.
  seeker_.keep_checkpoint();
  origin_ = {seeker_.now(), last_stop_, describe_now()};
  return diversion_.emplace(replayer_, console, calls_can_map_memory);
}

void Debugger::end_diversion() {
  if (!diversion_) return;
  if (diversion_->has_assignment()) console("The replay goes on as it was recorded, without your changes.\n");
  diversion_.reset();
  seeker_.return_to_checkpoint_before(origin_.moment, true);
  seeker_.seek(origin_.moment);
  last_stop_ = origin_.stop;
}

const std::string& Debugger::signal_info() const {
  return diversion_ && !diversion_->redirected_thread() ? origin_.stop.signal_info : last_stop_.signal_info;
}

void Debugger::report(DebugStop stop, std::optional<uint64_t> signal_event) {
  const ReplayThread* replayed = replayer_.find(stop.thread);
  if (replayed == nullptr || replayed->space != space_) stop.thread = threads().at(0)->number;
  if (stop.kind != DebugStop::signal) {
    siginfo_t trap{};
    trap.si_signo = SIGTRAP;
    trap.si_code = stop.kind == DebugStop::breakpoint ? TRAP_BRKPT : TRAP_TRACE;
    stop.signal_info.assign(reinterpret_cast<const char*>(&trap), sizeof trap);
  }
  // A signal is told of again only if the replay has gone back to before it.
  if (signal_event || (reported_signal_event_ && seeker_.now() < timeline_.end_of(*reported_signal_event_)))
    reported_signal_event_ = signal_event;
  last_stop_ = std::move(stop);
}

}  // namespace tally::replay
