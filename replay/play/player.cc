#include "replay/play/player.h"

#include <sys/resource.h>

#include "core/error.h"
#include "core/process/names.h"
#include "core/process/stop_request.h"
#include "core/text.h"
#include "pmu/sampler/recorder.h"
#include "replay/guest/signals.h"
#include "replay/guest/startup.h"
#include "replay/play/image.h"
#include "replay/replaying.h"

namespace tally::replay {
namespace {

using events::Portable;

// How often a running thread is checked for having run past its event, and the user for having lost patience.
constexpr uint64_t vigil_period = 200 * one_millisecond;

// A counter that is wrong should be found out by its ticks.
constexpr uint64_t most_overrun = 10'000;

void limit_stack(process::Command& command, uint64_t size) {
  rlimit limit{};
  ::getrlimit(RLIMIT_STACK, &limit);
  limit.rlim_cur = std::min<uint64_t>(size, limit.rlim_max);
  command.before_exec.emplace_back([limit] { return ::setrlimit(RLIMIT_STACK, &limit) == 0 ? 0 : errno; });
}

std::string describe_stop(const MachineEvent& stop) {
  if (stop.kind == MachineEvent::signal) return "signal " + process::signal_name(stop.info.si_signo);
  if (stop.kind == MachineEvent::varying) {
    return describe({.kind = EventKind::varying, .detail = std::string(as_text(stop.instruction))});
  }
  return describe({.kind = EventKind::syscall, .before = stop.thread->task().registers()});
}

}  // namespace

Player::Player(Recording& recording, PlayerOptions options)
    : recording_(recording), options_(std::move(options)), files_(recording) {
  recording.check_processor();
  if (recording.event(0).kind != EventKind::exec) recording.fail_invalid("it does not start with a program");
}

void Player::prepare(pmu::translate::MachineOptions& options, process::Command& command) {
  const bool simulated = !options_.simulation.empty();
  clocks_.prepare(options, options_.stops_at_ticks || simulated);
  ticks_ = simulated ? make_simulated_ticks(options_.simulation, clocks_.ticks) : make_engine_ticks();
  options.lazy_clocks = !options_.stops_often && !simulated;
  options.style.hashes_path = options_.hashes_paths;
  options.replace_program = [this](process::Tracer& tracer, process::Task& task) {
    load_image(tracer, task, recording_.event(cast_.next_event), files_);
  };
  command = {.arguments = {stand_in_program}, .environment = std::vector<std::string>()};
  fix_layout(command);
  reset_signals(command);
  limit_stack(command, recording_.start().stack_limit);
}

void Player::start(Machine& machine) {
  machine_ = &machine;
  const std::optional<MachineEvent> first = machine.wait();
  if (!first || first->kind != MachineEvent::exec) throw Error("the replay was killed before it started");
  roster_.emplace(machine).add(*first->thread);
  begin_program(cast_.actors[0] = {.thread = first->thread}, recording_.event(0));
  cast_.next_event = 1;
}

Actor* Player::find(uint32_t thread) {
  const auto found = cast_.actors.find(thread);
  return found == cast_.actors.end() ? nullptr : &found->second;
}

Moment Player::now() {
  const Actor* actor =
      cast_.next_event < recording_.end().events ? find(recording_.event(cast_.next_event).thread) : nullptr;
  return {cast_.next_event, actor != nullptr ? actor->completed() : 0};
}

Actor& Player::actor_of(const Event& event) {
  if (Actor* actor = find(event.thread)) return *actor;
  recording_.fail_invalid("an event belongs to no living thread");
}

Halt Player::run(const Goal& goal, const Traps& traps) {
  traps_ = &traps;
  wakeups_.ring(vigil_period, vigil_period);
  std::optional<Halt> halt;
  while (!halt) halt = take_stride(goal);
  wakeups_.ring(0, 0);
  for (auto& [number, actor] : cast_.actors) leave_call(actor);
  return *halt;
}

// Plays the next event if its thread is there, and otherwise runs that thread to its next stop.
std::optional<Halt> Player::take_stride(const Goal& goal) {
  if (pending_ && pending_->cause < now()) return std::exchange(pending_, std::nullopt);
  if (cast_.next_event == recording_.end().events) {
    if (!cast_.actors.empty()) recording_.fail_invalid("it ends before the program does");
    return Halt{Halt::end};
  }
  const Event& event = recording_.event(cast_.next_event);
  Actor& actor = actor_of(event);
  if (!pending_) {
    if (is_at_breakpoint(actor)) return Halt{Halt::breakpoint, actor.number, now()};
    if (has_reached(goal)) return Halt{Halt::goal, goal.thread};
  }

  const TickSource::Leg leg = approach(actor, event);
  if (leg.arrived) {
    // The registers of a thread in a call were checked as it went in.
    if (event.kind != EventKind::death) check(actor, event, !actor.in_call);
    apply(actor, event);
    return std::nullopt;
  }
  const bool aims = goal.thread == actor.number && goal.event.value_or(cast_.next_event) == cast_.next_event;
  uint64_t instructions = leg.instructions.value_or(UINT64_MAX);
  if (aims && !goal.in_ticks) instructions = std::min(instructions, goal.count);
  if (pending_) instructions = actor.instructions + 1;
  set_deadlines(actor, instructions == UINT64_MAX ? std::nullopt : std::optional(instructions),
                aims && goal.in_ticks ? std::optional(goal.count) : std::nullopt);
  set_traps(actor);
  const MachineEvent stop = resume(actor);
  read_clocks(actor);
  return on_stop(actor, event, stop, goal);
}

bool Player::has_reached(const Goal& goal) {
  if (goal.event && *goal.event != cast_.next_event) return *goal.event < cast_.next_event;
  const Actor* actor = find(goal.thread);
  return actor == nullptr || (!goal.in_ticks && actor->completed() >= goal.count);
}

bool Player::is_at_breakpoint(const Actor& actor) {
  return !traps_->breakpoints.empty() && actor.space == traps_->space && actor.rests_at != actor.completed() &&
         traps_->breakpoints.contains(actor.thread->registers().pc()) && traps_->passed != now();
}

TickSource::Leg Player::approach(const Actor& actor, const Event& event) {
  if (actor.in_call || event.kind == EventKind::death) return {true};
  if (is_announced(event.kind)) return {};
  // With no registers to look for, the thread has not moved since its last event, or is about to be killed.
  if (!event.before) return {actor.instructions >= event.instructions, event.instructions};
  return ticks_->approach(actor, event);
}

void Player::set_deadlines(Actor& actor, std::optional<uint64_t> instructions, std::optional<uint64_t> ticks) {
  if (!std::exchange(actor.has_deadline, instructions || ticks) && !actor.has_deadline) return;
  if (instructions) *instructions -= actor.earlier_instructions;
  if (ticks) *ticks -= actor.earlier_ticks;
  machine_->set_deadline(*actor.thread, clocks_.instructions, instructions);
  if (options_.stops_at_ticks) machine_->set_deadline(*actor.thread, clocks_.ticks, ticks);
}

// A probe only causes a stop, at which is_at_breakpoint() decides. They are added anew since mapping code drops them.
void Player::set_traps(Actor& actor) {
  const bool applies = actor.space == traps_->space;
  const std::vector<Watch> watches = applies ? traps_->watches : std::vector<Watch>();
  if (actor.watches != watches) set_watches(actor.task().tid(), actor.watches = watches);
  if (!applies) return;
  for (const Address address : traps_->breakpoints) actor.thread->add_probe(address);
  for (const Address address : probes_) {
    if (!traps_->breakpoints.contains(address)) actor.thread->remove_probe(address);
  }
  probes_.insert(traps_->breakpoints.begin(), traps_->breakpoints.end());
}

// Any signal that the thread is stopped for is discarded: the recording has all that are to happen.
MachineEvent Player::resume(Actor& actor) {
  const size_t number = actor.thread->number();
  machine_->resume(*actor.thread);
  for (;;) {
    if (process::stop_requested()) throw Error("the replay was interrupted").with_exit_status(128 + SIGINT);
    std::optional<MachineEvent> stop = roster_->next(number);
    if (!stop) throw Error("a replayed process was killed from outside", "check that there is enough memory");
    if (stop->kind != MachineEvent::wakeup) return std::move(*stop);
    if (!actor.in_call) Machine::interrupt(*actor.thread);
  }
}

void Player::read_clocks(Actor& actor) {
  const pmu::SoftwareCounts counts = clocks_.read(*actor.thread);
  actor.ticks = actor.earlier_ticks + counts[Portable::ticks];
  actor.instructions = actor.earlier_instructions + counts[Portable::instructions];
}

std::optional<Halt> Player::on_stop(Actor& actor, const Event& event, const MachineEvent& stop, const Goal& goal) {
  const bool is_watch = stop.info.si_signo == SIGTRAP && stop.info.si_code == TRAP_HWBKPT && !actor.watches.empty();
  bool expected = false;
  if (stop.kind == MachineEvent::syscall_entry) {
    actor.in_call = true;
    expected = is_call(event.kind) || !event.before;
  } else if (stop.kind == MachineEvent::varying) {
    expected = event.kind == EventKind::varying;
  } else if (stop.kind == MachineEvent::signal && is_fault(stop.info) && !is_watch) {
    expected = event.kind == EventKind::fault && event.result == stop.info.si_signo;
  } else {
    if (is_watch) on_watch(actor);
    if (actor.instructions > event.instructions + most_overrun) diverge(actor, event, "has run past it");
    if (stop.kind == MachineEvent::interrupted && !pending_ && traps_->is_interrupted &&
        !is_at_string_instruction(actor.task()) && traps_->is_interrupted()) {
      return Halt{Halt::interrupted, actor.number};
    }
    const bool at_tick = stop.kind == MachineEvent::deadline && stop.clock == clocks_.ticks && goal.in_ticks;
    return at_tick ? std::optional(Halt{Halt::goal, actor.number}) : std::nullopt;
  }
  if (!expected) diverge(actor, event, "has come to " + describe_stop(stop));
  check(actor, event, true);
  apply(actor, event);
  return std::nullopt;
}

void Player::on_watch(Actor& actor) {
  // A fast string instruction reports a hit late, by up to some cache lines.
  constexpr uint64_t string_reach = 1024;
  if (pending_) return;
  const Watch& watch = watch_that_hit(actor.task().tid(), actor.watches);
  const user_regs_struct& registers = actor.task().registers().raw;
  const auto is_near = [&](uint64_t pointer) { return pointer - watch.range.begin.value - 1 < string_reach; };
  const bool under_way = registers.rcx != 0 &&
                         (is_near(registers.rdi) || (watch.reads_too && is_near(registers.rsi))) &&
                         is_at_string_instruction(actor.task());
  pending_ = Halt{Halt::watchpoint, actor.number, {cast_.next_event, actor.instructions - (under_way ? 0 : 1)}, watch};
}

void Player::check(Actor& actor, const Event& event, bool with_registers) {
  // A call that is taken back counts only when it is made again, which a handler delays and a kill prevents.
  const bool restarts = actor.in_call && actor.completed() == event.instructions &&
                        (event.kind == EventKind::handler || event.kind == EventKind::killed);
  if (ticks_->read(actor) != event.ticks || (actor.instructions != event.instructions && !restarts) ||
      (with_registers && !differing_registers(actor, event).empty())) {
    diverge(actor, event, "is not as it was recorded");
  }
}

void Player::diverge(Actor& actor, const Event& event, std::string_view found) {
  const auto row = [](std::string_view name, std::string_view expected, std::string_view observed) {
    return fmt::format("  {:<14}{:>22}{:>22}\n", name, expected, observed);
  };
  std::string text = row("", "expected", "observed");
  text += row("ticks", group_digits(event.ticks), group_digits(ticks_->read(actor)));
  text += row("instructions", group_digits(event.instructions), group_digits(actor.instructions));
  for (const NamedRegister& named : differing_registers(actor, event)) {
    text += row(named.name, hex({event.before->raw.*named.member}), hex({actor.task().registers().raw.*named.member}));
  }
  throw Divergence(fmt::format("the replay diverged at event {} ({}): thread {} {}", cast_.next_event, describe(event),
                               actor.tid, found),
                   options_.simulation.empty()
                       ? "the program had an input that was not recorded; report it with 'tally bug-report'"
                       : "'pmucheck --simulate " + options_.simulation + "' says what is wrong with the counter",
                   text + "\nStack:\n" + pmu::describe_stack(*actor.thread));
}

// The thread goes back before the instruction, and enters the call again when its next event is played.
void Player::leave_call(Actor& actor) {
  if (!std::exchange(actor.in_call, false)) return;
  machine_->undo_syscall(*actor.thread);
  --actor.instructions;
}

void Player::enter_call(Actor& actor) {
  while (resume(actor).kind != MachineEvent::syscall_entry) continue;
  actor.in_call = true;
  ++actor.instructions;
}

// For a process whose threads are about to end. A call in which one of them died has counted, and has no next event.
void Player::return_to_calls(Pid pid) {
  for (auto& [number, actor] : cast_.actors) {
    if (actor.pid == pid && !actor.in_call && actor.instructions + 1 == actor.logged) enter_call(actor);
  }
}

}  // namespace tally::replay
