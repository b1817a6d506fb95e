#include "pmu/translate/supervisor/supervisor.h"

#include <algorithm>

#include "core/process/stop_request.h"
#include "pmu/conditions.h"
#include "pmu/tracing/dumpable.h"
#include "pmu/tracing/ptrace_emulator.h"
#include "pmu/translate/supervisor/child_crashes.h"
#include "pmu/translate/supervisor/interceptors/missing_features.h"
#include "pmu/translate/supervisor/interceptors/own_filters.h"
#include "pmu/translate/supervisor/interceptors/user_dispatch.h"
#include "pmu/translate/supervisor/miss_server.h"
#include "pmu/translate/supervisor/model_stops.h"
#include "pmu/translate/supervisor/refusal.h"
#include "pmu/translate/supervisor/threads.h"

namespace tally::pmu::translate {
namespace {

using process::Stop;

template <typename Interceptor>
Interceptor& append(InterceptorChain& chain) {
  auto interceptor = std::make_unique<Interceptor>();
  Interceptor& added = *interceptor;
  chain.add(std::move(interceptor));
  return added;
}

// In the order in which they see a call.
struct BuiltInInterceptors {
  InterceptorChain& chain;
  UserDispatch& user_dispatch = append<UserDispatch>(chain);
  OwnFilters& own_filters = append<OwnFilters>(chain);
  MissingFeatures& missing_features = append<MissingFeatures>(chain);
  ResourceLimits& limits = append<ResourceLimits>(chain);
  TrapActions& trap_actions = append<TrapActions>(chain);
  DumpableFlag& dumpable = append<DumpableFlag>(chain);
  PtraceEmulator& ptrace = append<PtraceEmulator>(chain);
};

}  // namespace

// Each part uses only those above it.
struct Supervisor::Parts {
  Parts(Supervisor& its_supervisor, SupervisorOptions options, Observer& observer)
      : supervisor(its_supervisor), run(std::move(options), observer) {}

  Supervisor& supervisor;
  std::optional<process::StopSignals> stop_signals;
  uint64_t stops = 0;
  ChildCrashes child_crashes;
  RunContext run;
  BuiltInInterceptors built_in{run.interceptors};
  Clocks clocks{run.options.codegen};
  Counters counters{run, clocks};
  CodeCache cache{run, clocks, counters};
  Probes probes{run, cache};
  EventLogs event_logs{run, cache, probes, [this] { return threads.all(); }};
  SignalThrottle throttle{run.tracer};
  Dispatcher dispatcher{run, clocks, counters, cache, probes, throttle};
  Signals signals{run, built_in.trap_actions, counters, cache, probes, event_logs, throttle, dispatcher};
  CodeWatch watch{run, cache, probes, event_logs, [this] { return threads.all(); }};
  Syscalls syscalls{run, counters, cache, probes, throttle, dispatcher, signals, watch};
  Traps traps{run, clocks, counters, cache, probes, dispatcher, signals, syscalls};
  MissServer misses{run.tracer, cache, dispatcher, signals, traps};
  Threads threads{supervisor, run, built_in.limits, clocks, counters, probes, event_logs, dispatcher, syscalls};

  void forget(const GuestThread& thread) {
    [&](auto&... part) { (part.forget(thread), ...); }(clocks, counters, cache, probes, throttle, dispatcher, signals,
                                                       syscalls);
  }
};

Supervisor::Supervisor(SupervisorOptions options, Observer& observer)
    : parts_(std::make_unique<Parts>(*this, std::move(options), observer)) {}

Supervisor::~Supervisor() = default;

void Supervisor::add(Instrument& instrument) { parts_->run.instruments.push_back(&instrument); }
void Supervisor::add(std::unique_ptr<SyscallInterceptor> interceptor) {
  parts_->run.interceptors.add(std::move(interceptor));
}

process::Tracer& Supervisor::tracer() { return parts_->run.tracer; }

std::function<int()> Supervisor::stop_at_syscalls(std::vector<process::SeccompRule> rules) const {
  std::ranges::copy(parts_->syscalls.rules(), std::back_inserter(rules));
  return process::stop_at_syscalls(rules, unwatched_code());
}

void Supervisor::adopt(std::span<const RunningThread> threads) { parts_->threads.adopt(threads); }

void Supervisor::launch(process::Command command) {
  command.before_exec.push_back(stop_at_syscalls());
  process::Child child(command);
  parts_->stop_signals.emplace(child.pid());
  parts_->child_crashes.launched(child.pid());
  parts_->run.observer.launched(child.pid());
  parts_->threads.start_first(parts_->run.tracer.launch(child));
}

std::vector<process::SeccompRule> Supervisor::calls_that_must_stop() const { return parts_->syscalls.must_stop(); }

std::optional<ThreadEvent> Supervisor::wait() { return next_event(true); }
std::optional<ThreadEvent> Supervisor::poll() { return next_event(false); }

std::optional<ThreadEvent> Supervisor::next_event(bool block) {
  std::deque<ThreadEvent>& events = parts_->run.events;
  while (events.empty()) {
    parts_->event_logs.sweep_if_due();
    parts_->run.tracer.set_wakeup(parts_->event_logs.next_sweep());
    const std::optional<Stop> stop = block ? parts_->misses.work_until_stop() : parts_->run.tracer.poll();
    parts_->run.tracer.set_wakeup(std::nullopt);
    if (!stop) return std::nullopt;
    handle(*stop);
  }
  ThreadEvent event = std::move(events.front());
  events.pop_front();
  return event;
}

void Supervisor::handle(const Stop& stop) {
  Parts& parts = *parts_;
  parts.run.cpu_sharing.release_if_overdue();
  if (stop.kind == Stop::wakeup) return parts.run.report({ThreadEvent::wakeup});
  GuestThread* const thread = parts.threads.find(*stop.task);
  if (thread == nullptr) {
    stop.task->resume();
    return;
  }
  ++parts.stops;
  parts.child_crashes.note(stop);
  if (stop.kind == Stop::gone || stop.kind == Stop::exiting) return handle_end(*thread, stop);
  // If it has been killed since, its last stop comes next.
  if (thread->has_ended() || !stop.task->fetch_registers()) return;
  thread->set_stop(GuestThread::Stop::plain);
  if (stop.kind == Stop::seccomp && is_at_event_trap(stop.task->registers().pc())) return handle_event_trap(*thread);
  parts.event_logs.drain(*thread);
  if (stop.kind == Stop::seccomp) return handle_seccomp(*thread);
  if (thread->is_traced()) {
    for (Instrument* instrument : parts.run.instruments) instrument->stopped(*thread, stop);
  }

  const std::optional<uint64_t> own_mask = parts.throttle.end(*thread);
  switch (stop.kind) {
    case Stop::syscall: return parts.syscalls.on_exit(*thread);
    case Stop::signal: return parts.signals.on_signal(*thread);
    case Stop::exec: return parts.threads.on_exec(*thread);
    case Stop::spawned:
      if (own_mask) stop.child->set_blocked_signals(*own_mask);
      return parts.threads.on_spawn(*thread, stop);
    default: return parts.signals.on_interrupt(*thread);
  }
}

void Supervisor::handle_end(GuestThread& thread, const Stop& stop) {
  // A kill moves a stopped thread on to its last stop, which a resume meant for the earlier one then ends unseen.
  if (!thread.has_ended()) {
    parts_->threads.end(thread, stop.kind == Stop::exiting);
    parts_->run.report({.kind = ThreadEvent::exiting, .thread = &thread, .status = stop.number});
  }
  parts_->forget(thread);
  if (stop.kind == Stop::exiting) return;
  parts_->run.report({.kind = ThreadEvent::gone, .thread = &thread, .status = stop.number});
  parts_->threads.remove(thread);
}

// Tally's traps and the program's own system calls stop in the same way, and the pc tells them apart.
void Supervisor::handle_seccomp(GuestThread& thread) {
  Parts& parts = *parts_;
  process::Task& task = thread.task();
  if (!thread.is_inside()) throw refuse_instruction(task, parts.dispatcher.last_resumed(thread).at, Op::undecodable);
  if (task.registers().pc() == ModelArea::trap()) {
    parts.throttle.end(thread);
    const bool is_late = take_model_stop(thread, parts.clocks, parts.run.instruments);
    return is_late || parts.signals.is_stepping(thread) ? parts.signals.bring_out(thread)
                                                        : parts.dispatcher.let_run(thread);
  }
  if (SyscallHook(thread.area().data()).pass_stop(task)) return parts.dispatcher.let_run(thread, process::Resume::step);
  parts.signals.end_steps(thread);
  const bool has_missed = task.registers().pc() == runtime_address(tally_runtime_trapped);
  const Position position = has_missed ? Position{} : position_of(thread);
  if (!has_missed && !position.trapping) return parts.syscalls.on_entry(thread, position);
  parts.throttle.end(thread);
  if (has_missed || position.is_in(NodeKind::stub)) parts.run.cpu_sharing.code_missed();
  has_missed ? parts.traps.on_miss(thread) : parts.traps.on_trap(thread, position);
}

// The thread stays inside. If it was on its way to a boundary, it goes on towards that.
void Supervisor::handle_event_trap(GuestThread& thread) {
  Parts& parts = *parts_;
  parts.throttle.end(thread);
  parts.event_logs.on_trap(thread, [&] {
    if (parts.event_logs.has_watch_hits(thread)) parts.dispatcher.interrupt(thread);
    parts.dispatcher.let_run(thread, parts.signals.is_stepping(thread) ? process::Resume::step : process::Resume::run);
  });
}

void Supervisor::resume(GuestThread& thread, int signal) {
  thread.set_stands_still(false);
  if (thread.has_ended()) {
    if (thread.task().stopped()) thread.task().resume();
    return;
  }
  parts_->run.cpu_sharing.resuming(thread.task(), thread.stop() == GuestThread::Stop::in_call);
  if (signal != 0) {
    parts_->signals.deliver(thread, signal);
  } else if (thread.stop() == GuestThread::Stop::in_call) {
    parts_->syscalls.proceed(thread);
  } else {
    parts_->signals.note_resumed(thread);
    parts_->dispatcher.enter(thread);
  }
}

void Supervisor::carry_on(const ThreadEvent& event) {
  if (event.kind == ThreadEvent::wakeup || event.kind == ThreadEvent::gone) return;
  if (event.child != nullptr) resume(*event.child);
  resume(*event.thread, event.kind == ThreadEvent::signal ? event.info.si_signo : 0);
}

void Supervisor::interrupt(GuestThread& thread) { thread.supervisor().parts_->dispatcher.interrupt(thread); }

void Supervisor::skip_syscall(GuestThread& thread, int64_t result) { parts_->syscalls.skip(thread, result); }
void Supervisor::undo_syscall(GuestThread& thread) { parts_->syscalls.undo(thread); }
void Supervisor::leave_skipped_call(GuestThread& thread) { parts_->cache.make_callable(thread); }
void Supervisor::show_own_cpus(GuestThread& thread) { parts_->run.cpu_sharing.suspend(thread.task()); }
bool Supervisor::shares_cpu(GuestThread& thread) const { return parts_->run.cpu_sharing.is_bound(thread.task()); }
void Supervisor::retranslate(GuestThread& thread) { parts_->cache.retire_all(thread.space()); }

void Supervisor::step_natively(GuestThread& thread) {
  thread.set_stands_still(false);
  parts_->signals.note_resumed(thread);
  parts_->dispatcher.try_natively(thread);
  parts_->dispatcher.last_resumed(thread).for_tracer = true;
}

void Supervisor::add_counts(GuestThread& thread, const SoftwareCounts& counts, int64_t times) {
  thread.row().counts.add(counts, times);
  parts_->clocks.charge(thread, counts, times);
}

void Supervisor::answer_syscall(GuestThread& thread, int64_t result) { parts_->syscalls.answer(thread, result); }

int64_t Supervisor::call(GuestThread& thread, long number, std::initializer_list<uint64_t> arguments) {
  Syscall call{number};
  std::ranges::copy(arguments, call.arguments.begin());
  return parts_->syscalls.call(thread, call);
}

GuestThread* Supervisor::clone(GuestThread& thread, uint64_t flags) { return parts_->threads.clone(thread, flags); }
void Supervisor::send(GuestThread& thread, const siginfo_t& info) { parts_->signals.send(thread, info); }
void Supervisor::show_signal(GuestThread& thread, const siginfo_t& info) {
  parts_->run.observer.signal_arrived(thread, info);
}
void Supervisor::enter_handler(GuestThread& thread) { parts_->signals.note_handler_entered(thread); }
void Supervisor::code_written(GuestThread& thread, AddressRange range) { parts_->watch.drop(thread, range); }
void Supervisor::add_probe(GuestThread& thread, Address address) { parts_->probes.add(thread, address); }
InlineEvents& Supervisor::inline_events() { return parts_->event_logs; }
std::vector<uint32_t> Supervisor::take_watch_hits(GuestThread& thread) {
  return parts_->event_logs.take_watch_hits(thread);
}
void Supervisor::raise(GuestThread& thread, const siginfo_t& info) { parts_->signals.raise(thread, info); }
void Supervisor::unpark(GuestThread& thread) { parts_->dispatcher.unpark(thread); }

const SoftwareCounts& Supervisor::counts(GuestThread& thread) {
  if (has_clocks(thread)) parts_->counters.drain_log(thread);
  return parts_->counters.drain_all(thread);
}

bool Supervisor::has_clocks(const GuestThread& thread) const {
  return thread.has_space() && parts_->clocks.are_running(thread);
}

uint64_t Supervisor::clock(GuestThread& thread, size_t clock) {
  if (has_clocks(thread)) return parts_->clocks.read(thread, clock);
  return counts(thread)[parts_->run.options.codegen.clocks.at(clock).event];
}

void Supervisor::set_deadline(GuestThread& thread, size_t clock, std::optional<uint64_t> value) {
  if (value && thread.has_space()) start_clocks(thread);
  if (has_clocks(thread)) parts_->counters.drain_log(thread);
  parts_->clocks.set_deadline(thread, clock, value);
}

size_t Supervisor::add_clock(events::Portable event) {
  const size_t clock = parts_->run.options.add_clock(event);
  for (GuestThread* thread : parts_->threads.all()) {
    if (thread->has_space() && !thread->space().codegen().clocks.empty()) start_clocks(*thread);
  }
  return clock;
}

void Supervisor::start_clocks(GuestThread& thread) {
  AddressSpace& space = thread.space();
  if (space.codegen().clocks.size() == parts_->run.options.codegen.clocks.size()) return;
  space.codegen().clocks = parts_->run.options.codegen.clocks;
  parts_->run.programs_with_clocks.insert(space.program());
  parts_->cache.retire_all(space);
  for (GuestThread* other : space.threads()) {
    if (!other->is_inside()) parts_->clocks.start(*other);
  }
}

std::vector<AddressRange> Supervisor::own_memory(GuestThread& thread) { return thread.space().own_memory(); }
PtraceEmulator& Supervisor::ptrace_emulator() { return parts_->built_in.ptrace; }
int Supervisor::exit_status() const { return process::shell_status(parts_->run.tracer.root_status().value_or(0)); }
const std::deque<SoftwareThread>& Supervisor::rows() const { return parts_->threads.rows(); }

void Supervisor::describe(Measurement& measurement) const {
  const RunContext& run = parts_->run;
  if (const std::optional<std::string>& fault = run.translations.graph_fault()) {
    throw Error("the translator has broken one of its own rules, at " + *fault, "report it with 'tally bug-report'");
  }
  const UnitStatistics& translated = run.translations.statistics();
  measurement.statistics["stops"] = parts_->stops;
  if (const uint64_t crashes = parts_->child_crashes.count()) measurement.statistics["crashed_children"] = crashes;
  if (const uint64_t failures = parts_->child_crashes.pipeline_failures()) {
    measurement.statistics["failed_pipeline_commands"] = failures;
  }
  measurement.statistics["translated_blocks"] = translated.blocks;
  measurement.statistics["blocks_from_cache"] = translated.blocks_from_hints + translated.blocks_from_image;
  measurement.statistics["blocks_loaded"] = translated.blocks_from_image;
  std::set<std::string> libcs = run.translations.modules();
  std::erase_if(libcs, [](const std::string& path) { return !is_libc(path); });
  measurement.conditions["libc"] = describe_libcs(libcs);
  measurement.notes.insert(measurement.notes.end(), run.notes.begin(), run.notes.end());
}

}  // namespace tally::pmu::translate
