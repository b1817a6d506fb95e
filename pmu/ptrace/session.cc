#include "pmu/ptrace/session.h"

#include <elf.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <set>

#include "core/clock.h"
#include "core/log.h"
#include "core/process/remote_syscalls.h"
#include "core/process/stop_request.h"
#include "core/process/syscall_result.h"
#include "pmu/probes/triggers.h"
#include "pmu/tracing/dumpable.h"
#include "pmu/tracing/ptrace_emulator.h"

namespace tally::pmu::ptrace {
namespace {

using process::Resume;
using process::Stop;

constexpr long unknown_syscall = -1;

// Where filters are allowed, the kernel gets as far as reading the filter.
bool filters_allowed() { return ::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, nullptr) != 0 && errno == EFAULT; }

// With the pc moved back from a system call that has just returned.
process::Registers before_syscall(process::Registers registers) {
  registers.set_pc(registers.pc() - process::syscall_instruction().size());
  return registers;
}

// At the first stop after a signal was delivered.
void note_handler(TracedThread& thread) {
  const auto sp = std::exchange(thread.sp_at_delivery, std::nullopt);
  if (!sp || *sp == thread.traced.registers().sp()) return;
  thread.resumption.handler_entered();
  thread.wait.call_ended();
}

// The call that it is in will be made again, unless a handler runs.
void expect_restart(TracedThread& thread) {
  thread.resumption.begun(before_syscall(thread.registers()), Resumption::called);
}

void hide_our_wakeup(TracedThread& thread) {
  if (thread.wait.hide_wakeup(thread.traced)) expect_restart(thread);
}

bool installs_filter(const process::Registers& call) {
  const auto operation = static_cast<int>(call.syscall_argument(0));
  return (call.syscall_number() == SYS_prctl && operation == PR_SET_SECCOMP) ||
         (call.syscall_number() == SYS_seccomp && operation <= SECCOMP_SET_MODE_FILTER &&
          call.syscall_argument(2) != 0);
}

// Only a stopped thread can be asked to stop at system calls, so a breakpoint stops this one when its wait ends.
void catch_on_waking(TracedThread& thread) {
  const std::optional<Address> pc = asleep_in_timed_wait(thread.traced);
  if (pc) thread.add_probe(*pc);
  if (!pc || asleep_in_timed_wait(thread.traced) != pc) thread.traced.interrupt();
}

// One that sleeps in a slot would come back to memory that has gone.
bool can_be_left_asleep(TracedThread& thread) {
  const std::optional<Address> pc = asleep_in_timed_wait(thread.traced);
  return pc && !thread.space->breakpoints.place_of(*pc);
}

}  // namespace

Session::Session(Observer& observer, Ticker* ticker, Successor* successor)
    : observer_(observer),
      interest_(observer.interest()),
      ticker_(ticker),
      successor_(successor),
      tracer_(successor != nullptr ? successor->tracer() : own_tracer_.emplace()) {
  interceptors_.add(std::make_unique<PtraceEmulator>());
}

template <typename Step>
void Session::guarded(const Step& step) {
  try {
    step();
  } catch (...) {
    if (!attached_) throw;
    if (!failure_) failure_ = std::current_exception();
    begin_leaving();
  }
}

std::vector<process::SeccompRule> Session::syscall_rules() const {
  std::vector<process::SeccompRule> rules;
  rules.reserve(interest_.syscalls.size());
  for (const long number : interest_.syscalls) rules.push_back({number});
  const auto add = [&](const std::vector<process::SeccompRule>& more) {
    rules.insert(rules.end(), more.begin(), more.end());
  };
  if (!rules.empty()) add({{SYS_seccomp}, {SYS_prctl, 0, PR_SET_SECCOMP, ~uint32_t{PR_SET_SECCOMP}}});
  if (interest_.code) {
    add(CodeFollower::syscalls());
    rules.push_back({SYS_rt_sigaction, 0, SIGTRAP & ~1U});
  }
  if (!rules.empty()) rules.push_back({SYS_rt_sigreturn});
  add(interceptors_.syscalls());
  add(timed_wait_syscalls());
  return rules;
}

int Session::launch(process::Command command) {
  // Not when attaching: the process would stay dumpable after we had gone.
  interceptors_.add(std::make_unique<DumpableFlag>());
  filtered_ = filters_allowed();
  if (filtered_ && successor_ != nullptr) {
    handover_.emplace(*successor_, threads_);
    interceptors_.add(successor_->interceptor());
    command.before_exec.push_back(successor_->stop_at_syscalls(syscall_rules()));
  } else if (filtered_) {
    command.before_exec.push_back(process::stop_at_syscalls(syscall_rules()));
  } else {
    explain("seccomp filters are forbidden here, so the program may stop at more system calls");
  }
  process::Child child(command);
  const process::StopSignals signals(child.pid());
  observer_.launched(child.pid());
  process::Task& task = tracer_.launch(child);
  TracedThread& first = add_thread(task, std::make_shared<TracedSpace>(TracedSpace{code_.new_breakpoints()}));
  first.space->reasons.other_filter = !interest_.syscalls.empty() && ::prctl(PR_GET_SECCOMP) != 0;
  if (first.space->reasons.other_filter)
    explain("a seccomp filter is in force, so the program stops at every system call");
  first.syscall = SYS_execve;
  observer_.thread_started(first, nullptr);
  resume(first);
  while (const auto stop = next_stop()) {
    handle(*stop);
    if (hand_over_if_due()) break;
  }
  return process::shell_status(tracer_.root_status().value_or(0));
}

std::optional<Stop> Session::next_stop() {
  std::optional<uint64_t> wakeup = handover_ ? handover_->deadline() : std::nullopt;
  if (ticker_ != nullptr && !leaving_) {
    if (monotonic_now() >= ticker_->next_tick()) ticker_->tick();
    wakeup = ticker_->next_tick();
  }
  tracer_.set_wakeup(wakeup);
  std::optional<Stop> stop = tracer_.wait();
  tracer_.set_wakeup(std::nullopt);
  return stop;
}

bool Session::hand_over_if_due() {
  if (!handover_ || !handover_->deadline()) return false;
  if (handover_->is_ready(awaited_)) {
    for (auto& [task, thread] : threads_) {
      if (!thread.ended && &thread == *thread.space->threads.begin()) code_.check_breakpoints(thread);
    }
    handover_->complete();
    return true;
  }
  if (monotonic_now() < handover_->deadline()) return false;
  for (TracedThread* thread : handover_->give_up()) resume(*thread);
  return false;
}

void Session::adopt_threads(Pid pid) {
  std::map<const process::Memory*, TracedThread*> programs;
  const auto is_asleep = [](process::Task& task) { return asleep_in_timed_wait(task).has_value(); };
  for (process::Task* task : tracer_.attach(pid, is_asleep)) {
    TracedThread*& first = programs[&task->memory()];
    TracedThread& thread = add_thread(
        *task, first != nullptr ? first->space : std::make_shared<TracedSpace>(TracedSpace{code_.new_breakpoints()}));
    if (first == nullptr) first = &thread;
    if (!task->stopped()) continue;
    // A call that we have interrupted was made before we came.
    hide_our_wakeup(thread);
    if (task->registers().syscall_number() >= 0 && process::awaits_restart(task->registers().result())) {
      expect_restart(thread);
    }
  }
  guarded([&] {
    for (auto& [task, thread] : threads_) observer_.thread_started(thread, nullptr);
    for (const auto& [memory, first] : programs) load_program(*first);
    for (auto& [task, thread] : threads_) {
      if (!task->stopped() && !interest_.syscalls.empty()) catch_on_waking(thread);
    }
  });
}

void Session::attach(Pid pid) {
  attached_ = true;
  observer_.attached(pid);
  adopt_threads(pid);
  try {
    for (auto& [task, thread] : threads_) {
      if (task->stopped()) resume(thread);
    }
    do {
      if (process::stop_requested() || tracer_.root_status()) begin_leaving();
      if (awaited_ != 0) handle(next_stop().value());
      if (awaited_ == 0) end_sleepers();
    } while (awaited_ != 0);
  } catch (const Error&) {
    // We cannot go on tracing, but a breakpoint that is left behind would kill the process.
    begin_leaving();
    throw;
  }
  if (failure_) std::rethrow_exception(failure_);
}

TracedThread& Session::add_thread(process::Task& task, const std::shared_ptr<TracedSpace>& space,
                                  TracedThread* parent) {
  TracedThread& thread = threads_.try_emplace(&task, task, space).first->second;
  thread.takes_probes = !leaving_;
  if (handover_) thread.handover = &*handover_;
  set_awaited(thread, true);
  thread.connect(interceptors_, [this, &thread] { resume(thread); });
  interceptors_.thread_started(thread, parent);
  return thread;
}

void Session::set_awaited(TracedThread& thread, bool awaited) {
  if (awaited) {
    awaited_ += thread.space->threads.insert(&thread).second ? 1 : 0;
  } else {
    awaited_ -= thread.space->threads.erase(&thread);
  }
}

void Session::move_to_new_space(TracedThread& thread) {
  set_awaited(thread, false);
  thread.space = std::make_shared<TracedSpace>(TracedSpace{code_.new_breakpoints(), thread.space->reasons});
  set_awaited(thread, true);
}

void Session::load_program(TracedThread& thread) {
  TracedSpace& space = *thread.space;
  if (interest_.code) {
    space.breakpoints.refresh(thread.traced.tid());
    if (filtered_) {
      thread.trap_action->program_loaded(thread.traced);
    } else if ((space.hook = LoaderHook::find(thread.traced.tid(), loaders_))) {
      thread.add_probe(space.hook->function);
    }
  }
  interceptors_.program_loaded(thread);
  observer_.program_loaded(thread);
}

void Session::handle(const Stop& stop) {
  if (stop.kind == Stop::wakeup) return;
  TracedThread& thread = threads_.at(stop.task);
  if (std::exchange(thread.left_asleep, false)) set_awaited(thread, true);
  switch (stop.kind) {
    case Stop::signal: return on_signal(thread, stop.number);
    case Stop::interrupted: return on_interrupt(thread);
    case Stop::syscall:
      guarded([&] { thread.syscall ? on_syscall_exit(thread) : on_syscall_entry(thread, false); });
      break;
    case Stop::seccomp:
      if (!thread.syscall) guarded([&] { on_syscall_entry(thread, true); });
      break;
    case Stop::spawned: on_spawn(thread, stop); break;
    case Stop::exec:
      move_to_new_space(thread);
      thread.resumption = {};
      thread.is_vfork_child = false;
      thread.syscall = SYS_execve;
      break;
    case Stop::exiting:
      end(thread);
      stop.task->resume();
      return;
    default:
      end(thread);
      threads_.erase(stop.task);
      return;
  }
  resume(thread);
}

bool Session::stops_at_every_call(const TracedThread& thread) const {
  const bool unfiltered_reason =
      !filtered_ && (!interest_.syscalls.empty() || thread.space->loading || thread.resumption.awaits_handler());
  return unfiltered_reason || thread.space->reasons.any() || thread.resumption.in_progress() ||
         thread.throttle.deadline();
}

void Session::resume(TracedThread& thread, int signal) {
  // If the thread died during a system call that we waited for, that news is still to come.
  if (!thread.traced.stopped() || !thread.prepare_to_resume()) return;
  const bool to_syscall = thread.syscall || stops_at_every_call(thread);
  for (const auto deadline : {thread.wait.deadline(), thread.throttle.deadline()}) {
    if (deadline) tracer_.interrupt_at(thread.traced, *deadline);
  }
  if (leaving_ || (handover_ && handover_->wants_stopped(thread))) thread.traced.interrupt();
  if (thread.needs_step()) {
    thread.stepping = true;
    thread.traced.resume(Resume::step, signal);
  } else {
    thread.traced.resume(to_syscall ? Resume::to_syscall : Resume::run, signal);
  }
}

void Session::on_signal(TracedThread& thread, int signal) {
  process::Task& task = thread.traced;
  siginfo_t info = task.signal_info();
  if (!task.fetch_registers()) return;  // it has been killed
  const Address pc = task.registers().pc();
  const bool was_stepping = std::exchange(thread.stepping, false);
  thread.delay.end(task);
  if (signal == SIGTRAP && info.si_code > 0 && take_own_trap(thread, info.si_code, was_stepping)) return resume(thread);
  hide_our_wakeup(thread);
  if (!leaving_ && thread.can_finish_slot() && thread.delay.begin(task, signal)) return resume(thread, signal);
  if (!leaving_ && thread.throttle.begin(task)) return resume(thread, signal);

  SignalFate fate = probes::is_trigger_signal(info) ? SignalFate::discard : SignalFate::deliver;
  if (!thread.ended) guarded([&] { fate = observer_.signal_arrived(thread, info); });
  if (fate == SignalFate::discard) return resume(thread);

  thread.throttle.end(task);
  thread.leave_slot();
  if (info.si_code > 0 && reinterpret_cast<uint64_t>(info.si_addr) == pc.value && task.registers().pc() != pc) {
    info.si_addr = reinterpret_cast<void*>(task.registers().pc().value);
    task.set_signal_info(info);
  }
  if (signal == SIGTRAP) thread.trap_action->note_delivery();
  if (thread.resumption.in_progress()) {
    thread.sp_at_delivery = task.registers().sp();
    task.interrupt();
  }
  resume(thread, signal);
}

bool Session::take_own_trap(TracedThread& thread, int code, bool was_stepping) {
  // A signal that is delivered with a step stops at its handler, with the signal's number for a code.
  if (was_stepping && code == SIGTRAP) {
    note_handler(thread);
    return true;
  }
  process::Task& task = thread.traced;
  const bool is_step = code == TRAP_TRACE;
  const Address site = breakpoint_before(task.registers().pc());
  const Breakpoints& breakpoints = thread.space->breakpoints;
  // The program's own trap flag also traps half way through the copy of a call.
  const auto place = breakpoints.place_of(task.registers().pc());
  const bool is_ours =
      is_step ? was_stepping || (place && place->stage.pushed != 0) : breakpoints.explains_trap(task, site);
  if (!is_ours) return false;
  thread.stepped = is_step;
  if (!is_step) task.change_registers().set_pc(site);
  guarded([&] {
    thread.trap_action->repair(tracer_, task);
    if (!is_step) on_breakpoint(thread, site);
  });
  return true;
}

void Session::on_breakpoint(TracedThread& thread, Address site) {
  process::Task& task = thread.traced;
  TracedSpace& space = *thread.space;
  if (!space.breakpoints.is_written(site)) return;
  if (!thread.resumption.has(task.registers(), Resumption::probed)) {
    thread.resumption.begun(task.registers(), Resumption::probed);
    if (space.hook && space.hook->function == site) {
      space.loading = space.hook->change_begins(task);
      code_.reread(thread);
    }
    observer_.probe_hit(thread, site);
  }
  if (!thread.resumption.has(task.registers(), Resumption::called)) thread.resumption.completed();
  if (!space.breakpoints.is_written(site)) return;
  const Address slot = space.breakpoints.slot_of(tracer_, task, site);
  task.change_registers().set_pc(slot);
}

void Session::on_interrupt(TracedThread& thread) {
  note_handler(thread);
  hide_our_wakeup(thread);
  thread.throttle.end_if_due(thread.traced);
  if (leaving_) return leave(thread);
  if (handover_ && handover_->gather(thread)) return;
  if (ticker_ != nullptr && !thread.ended) guarded([&] { ticker_->interrupted(thread); });
  thread.park_if_held();
  resume(thread);
}

void Session::on_syscall_entry(TracedThread& thread, bool from_filter) {
  process::Task& task = thread.traced;
  const long number = task.registers().syscall_number();
  // After a stop that is not the filter's, the filter may yet report this same entry.
  if (!from_filter) thread.syscall = number;
  note_reasons_to_stop(thread);
  thread.throttle.call_entered(task);
  thread.wait.call_entered(task.registers());
  const process::Registers at_call = before_syscall(thread.registers());
  const bool restarted = thread.resumption.has(at_call, Resumption::called);
  const bool watched = std::ranges::count(interest_.syscalls, number) != 0;
  if (watched || stops_at_every_call(thread) || (number == SYS_rt_sigreturn && thread.resumption.awaits_handler())) {
    thread.syscall = number;
  }
  thread.resumption.begun(at_call, Resumption::called);
  thread.resumption.completed();
  if (number == SYS_rt_sigaction && filtered_) thread.trap_action->note_sigaction(task);
  if (thread.ended) return;
  if (watched && !restarted) {
    thread.at_syscall = true;
    guarded([&] { observer_.syscall_entered(thread, number); });
    thread.at_syscall = false;
  }
  // An interceptor that saw only some of a program's calls would do harm.
  const bool sees_all = filtered_ || !interest_.syscalls.empty();
  if (sees_all && !leaving_ && thread.intercept_entry()) thread.syscall = number;
  const CodeFollower::Need need = interest_.code ? code_.call_entered(thread) : CodeFollower::Need::nothing;
  if (need != CodeFollower::Need::nothing) thread.syscall = number;
  if (need == CodeFollower::Need::exit_at_once && process::finish_syscall(tracer_, task)) on_syscall_exit(thread);
}

void Session::note_reasons_to_stop(TracedThread& thread) const {
  const process::Registers& call = thread.traced.registers();
  ReasonsToStop& reasons = thread.space->reasons;
  reasons.socket_timeouts |= sets_socket_timeout(call);
  if (interest_.syscalls.empty() || !installs_filter(call)) return;
  // The filter may be meant for every thread.
  if (!std::exchange(reasons.other_filter, true)) thread.interrupt_others();
}

void Session::on_syscall_exit(TracedThread& thread) {
  const long number = std::exchange(thread.syscall, std::nullopt).value();
  thread.intercept_exit();
  const uint64_t result = thread.traced.registers().result();
  const bool will_restart =
      number != SYS_rt_sigreturn && (thread.wait.hide_wakeup(thread.traced) || process::awaits_restart(result));
  if (!thread.ended && !interest_.syscalls.empty()) observer_.syscall_exited(thread);
  if (number == SYS_rt_sigreturn) return thread.resumption.handler_returned(thread.registers());
  if (will_restart) {
    expect_restart(thread);
  } else {
    thread.wait.call_ended();
  }
  if (thread.ended) return;
  code_.call_returned(thread);
  if (number == SYS_execve && result == 0) {
    load_program(thread);
    thread.space->loading = thread.space->hook && process::read_auxiliary_value(thread.traced.tid(), AT_BASE) != 0U;
  }
}

void Session::on_spawn(TracedThread& parent, const Stop& stop) {
  process::Task& task = *stop.child;
  if (!parent.syscall) parent.syscall = unknown_syscall;
  const bool shares_memory = &task.memory() == &parent.traced.memory();
  const std::shared_ptr<TracedSpace> space =
      shares_memory ? parent.space : std::make_shared<TracedSpace>(*parent.space);
  if (!shares_memory) space->threads.clear();
  TracedThread& child = add_thread(task, space, &parent);
  child.is_vfork_child = stop.vfork;
  parent.throttle.spawned(parent.traced, task);
  if (!shares_memory) {
    child.space->breakpoints.apply_to_child(task);
    child.resumption = parent.resumption;
  }
  const bool same_process = task.pid() == parent.traced.pid();
  child.trap_action = same_process ? parent.trap_action : std::make_shared<TrapAction>(*parent.trap_action);
  child.ended = parent.ended;
  if (!child.ended) guarded([&] { observer_.thread_started(child, &parent); });
  resume(child);
}

void Session::end(TracedThread& thread) {
  set_awaited(thread, false);
  if (handover_) handover_->forget(thread);
  thread.stop_intercepting();
  if (std::exchange(thread.ended, true)) return;
  if (thread.space->threads.empty()) guarded([&] { code_.check_breakpoints(thread); });
  guarded([&] { observer_.thread_ending(thread); });
}

void Session::begin_leaving() {
  if (std::exchange(leaving_, true)) return;
  std::set<const TracedSpace*> cleaned;
  for (auto& [task, thread] : threads_) {
    thread.takes_probes = false;
    if (thread.ended || !cleaned.insert(thread.space.get()).second) continue;
    if (!failure_) guarded([&, &checked = thread] { code_.check_breakpoints(checked); });
    thread.space->breakpoints.remove_all(*task);
  }
  for (auto& [task, thread] : threads_) {
    if (thread.ended) continue;
    thread.left_asleep = can_be_left_asleep(thread);
    thread.left_asleep ? set_awaited(thread, false) : task->interrupt();
  }
}

// One that has woken meanwhile may have a signal of ours on its way, and so must leave as the others did.
void Session::end_sleepers() {
  for (auto& [task, thread] : threads_) {
    if (!thread.left_asleep) continue;
    end(thread);
    thread.left_asleep = can_be_left_asleep(thread);
    if (thread.left_asleep) continue;
    set_awaited(thread, true);
    task->interrupt();
  }
}

// Threads go one by one, since a parent in vfork stops only once its child has run on.
void Session::leave(TracedThread& thread) {
  process::Task& task = thread.traced;
  // The kernel stops it again when we have gone.
  task.override_group_stop();
  if (thread.runs_on_to_own_signal()) return;
  thread.stand_clear();
  end(thread);
  Breakpoints& breakpoints = thread.space->breakpoints;
  if (breakpoints.has_slots() && thread.space->threads.empty()) {
    guarded([&] { breakpoints.unmap_slots(tracer_, task); });
  }
  tracer_.detach(task);
  threads_.erase(&task);
}

}  // namespace tally::pmu::ptrace
