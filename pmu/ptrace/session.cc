#include "pmu/ptrace/session.h"

#include <elf.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <set>

#include "core/log.h"
#include "core/process/clones.h"
#include "core/process/remote_syscalls.h"
#include "core/process/stop_request.h"
#include "core/process/syscall_result.h"
#include "pmu/probes/triggers.h"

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
  if (sp && *sp != thread.traced.registers().sp()) thread.resumption.handler_entered();
}

}  // namespace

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
  if (interest_.code) {
    rules.insert(rules.end(), {{SYS_mmap, 2, PROT_EXEC},
                               {SYS_mprotect, 2, PROT_EXEC},
                               {SYS_pkey_mprotect, 2, PROT_EXEC},
                               {SYS_munmap},
                               {SYS_rt_sigaction, 0, SIGTRAP & ~1U}});
  }
  if (rules.empty()) return rules;
  rules.push_back({SYS_rt_sigreturn});
  process::watch_for_untraced_threads(rules);
  return rules;
}

int Session::launch(process::Command command) {
  const std::vector<process::SeccompRule> rules = syscall_rules();
  filtered_ = rules.empty() || filters_allowed();
  if (!filtered_) explain("seccomp filters are forbidden here, so the program may stop at more system calls");
  if (filtered_ && !rules.empty()) command.before_exec.push_back(process::stop_at_syscalls(rules));
  process::Child child(command);
  const process::StopSignals signals(child.pid());
  observer_.launched(child.pid());
  process::Task& task = tracer_.launch(child);
  TracedThread& first = add_thread(task, std::make_shared<TracedSpace>());
  first.syscall = SYS_execve;
  observer_.thread_started(first, nullptr);
  resume(first);
  while (const auto stop = tracer_.wait()) handle(*stop);
  return process::shell_status(tracer_.root_status().value_or(0));
}

void Session::attach(Pid pid) {
  attached_ = true;
  observer_.attached(pid);
  std::map<const process::Memory*, TracedThread*> programs;
  for (process::Task* task : tracer_.attach(pid)) {
    TracedThread*& first = programs[&task->memory()];
    TracedThread& thread = add_thread(*task, first != nullptr ? first->space : std::make_shared<TracedSpace>());
    if (first == nullptr) first = &thread;
    // A call that we have interrupted was made before we came.
    if (task->registers().syscall_number() >= 0 && process::awaits_restart(task->registers().result())) {
      thread.resumption.begun(before_syscall(task->registers()), Resumption::called);
    }
  }
  guarded([&] {
    for (auto& [task, thread] : threads_) observer_.thread_started(thread, nullptr);
    for (const auto& [memory, first] : programs) load_program(*first);
  });
  for (auto& [task, thread] : threads_) resume(thread);

  while (has_live_thread()) {
    if (process::stop_requested() || tracer_.root_status()) begin_leaving();
    handle(tracer_.wait().value());
  }
  if (failure_) std::rethrow_exception(failure_);
}

TracedThread& Session::add_thread(process::Task& task, const std::shared_ptr<TracedSpace>& space) {
  TracedThread& thread = threads_.try_emplace(&task, task, space).first->second;
  thread.takes_probes = !leaving_;
  return thread;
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
  observer_.program_loaded(thread);
}

void Session::refresh_code(TracedThread& thread) {
  if (thread.space->breakpoints.refresh(thread.traced.tid())) observer_.code_changed(thread);
}

void Session::handle(const Stop& stop) {
  if (stop.kind == Stop::wakeup) return;
  TracedThread& thread = threads_.at(stop.task);
  switch (stop.kind) {
    case Stop::signal: return on_signal(thread, stop.number);
    case Stop::interrupted: return on_interrupt(thread);
    case Stop::syscall: guarded([&] { thread.syscall ? on_syscall_exit(thread) : on_syscall_entry(thread); }); break;
    case Stop::seccomp:
      if (!thread.syscall) guarded([&] { on_syscall_entry(thread); });
      break;
    case Stop::spawned: on_spawn(thread, *stop.child); break;
    case Stop::exec:
      thread.space = std::make_shared<TracedSpace>();
      thread.resumption = {};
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

void Session::resume(TracedThread& thread, int signal) {
  const bool unfiltered_reason =
      !filtered_ && (!interest_.syscalls.empty() || thread.space->loading || thread.resumption.awaits_handler());
  const bool to_syscall = thread.syscall || thread.resumption.in_progress() || unfiltered_reason;
  if (leaving_) thread.traced.interrupt();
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
  if (signal == SIGTRAP && info.si_code > 0 && take_own_trap(thread, info.si_code, was_stepping)) {
    // If the thread died during a system call of ours, that news is still to come.
    if (task.stopped()) resume(thread);
    return;
  }
  if (!leaving_ && thread.can_finish_slot() && thread.delay.begin(task, signal)) return resume(thread, signal);

  SignalFate fate = probes::is_trigger_signal(info) ? SignalFate::discard : SignalFate::deliver;
  guarded([&] { fate = observer_.signal_arrived(thread, info); });
  if (fate == SignalFate::discard) return resume(thread);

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
  const bool is_ours = is_step ? was_stepping : breakpoints.is_set(site) || breakpoints.was_removed(site);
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
  if (!space.breakpoints.is_set(site)) return;
  if (!thread.resumption.has(task.registers(), Resumption::probed)) {
    thread.resumption.begun(task.registers(), Resumption::probed);
    if (space.hook && space.hook->function == site) {
      space.loading = space.hook->change_begins(task);
      refresh_code(thread);
    }
    observer_.probe_hit(thread, site);
  }
  if (!thread.resumption.has(task.registers(), Resumption::called)) thread.resumption.completed();
  if (!space.breakpoints.is_set(site)) return;
  const Address slot = space.breakpoints.slot_of(tracer_, task, site);
  task.change_registers().set_pc(slot);
}

void Session::on_interrupt(TracedThread& thread) {
  note_handler(thread);
  leaving_ ? leave(thread) : resume(thread);
}

void Session::on_syscall_entry(TracedThread& thread) {
  process::refuse_untraced_thread(thread.traced);
  const long number = thread.traced.registers().syscall_number();
  const process::Registers at_call = before_syscall(thread.registers());
  const bool restarted = thread.resumption.has(at_call, Resumption::called);
  const bool watched = std::ranges::count(interest_.syscalls, number) != 0;
  thread.code_may_change = changes_code(thread, number);
  // A thread that was resumed to stop at any call may yet report this entry again, from the filter.
  const bool must_see_exit = !filtered_ || thread.resumption.in_progress() || watched || thread.code_may_change ||
                             (number == SYS_rt_sigreturn && thread.resumption.awaits_handler());
  if (must_see_exit) thread.syscall = number;
  thread.resumption.begun(at_call, Resumption::called);
  thread.resumption.completed();
  if (number == SYS_rt_sigaction && filtered_) thread.trap_action->note_sigaction(thread.traced);
  if (!watched || restarted) return;
  thread.at_syscall = true;
  guarded([&] { observer_.syscall_entered(thread, number); });
  thread.at_syscall = false;
}

bool Session::changes_code(TracedThread& thread, long number) const {
  if (!interest_.code) return false;
  const process::Registers& registers = thread.traced.registers();
  if (number == SYS_munmap) {
    const Address start{registers.syscall_argument(0)};
    return thread.space->breakpoints.overlaps_code({start, start + registers.syscall_argument(1)});
  }
  const bool maps = number == SYS_mmap || number == SYS_mprotect || number == SYS_pkey_mprotect;
  return maps && (registers.syscall_argument(2) & PROT_EXEC) != 0;
}

void Session::on_syscall_exit(TracedThread& thread) {
  const long number = std::exchange(thread.syscall, std::nullopt).value();
  const uint64_t result = thread.traced.registers().result();
  if (number == SYS_rt_sigreturn) return thread.resumption.handler_returned(thread.registers());
  if (process::awaits_restart(result)) {
    thread.resumption.begun(before_syscall(thread.registers()), Resumption::called);
  } else if (number == SYS_execve && result == 0) {
    load_program(thread);
    thread.space->loading = thread.space->hook && process::read_auxiliary_value(thread.traced.tid(), AT_BASE) != 0U;
  } else if (std::exchange(thread.code_may_change, false)) {
    refresh_code(thread);
  }
}

void Session::on_spawn(TracedThread& parent, process::Task& task) {
  if (!parent.syscall) parent.syscall = unknown_syscall;
  const bool shares_memory = &task.memory() == &parent.traced.memory();
  TracedThread& child = add_thread(task, shares_memory ? parent.space : std::make_shared<TracedSpace>(*parent.space));
  if (!shares_memory) {
    child.space->breakpoints.apply_to_child(task);
    child.resumption = parent.resumption;
  }
  const bool same_process = task.pid() == parent.traced.pid();
  child.trap_action = same_process ? parent.trap_action : std::make_shared<TrapAction>(*parent.trap_action);
  guarded([&] { observer_.thread_started(child, &parent); });
  resume(child);
}

void Session::end(TracedThread& thread) {
  if (!std::exchange(thread.ended, true)) guarded([&] { observer_.thread_ending(thread); });
}

void Session::begin_leaving() {
  if (std::exchange(leaving_, true)) return;
  std::set<const TracedSpace*> cleaned;
  for (auto& [task, thread] : threads_) {
    thread.takes_probes = false;
    if (thread.ended) continue;
    if (cleaned.insert(thread.space.get()).second) thread.space->breakpoints.remove_all(*task);
    task->interrupt();
  }
}

// Threads go one by one, since a parent in vfork stops only once its child has run on.
void Session::leave(TracedThread& thread) {
  process::Task& task = thread.traced;
  // The kernel stops it again when we have gone.
  task.override_group_stop();
  // An interrupt overtakes a pending signal, and those that we caused must not be left behind.
  const uint64_t pending = status_signals(task.tid(), {"SigPnd"}) & ~task.blocked_signals();
  if ((pending & (signal_bit(SIGTRAP) | signal_bit(probes::trigger_signal))) != 0) {
    task.resume();
    return;
  }
  thread.delay.end(task);
  thread.leave_slot();
  end(thread);
  Breakpoints& breakpoints = thread.space->breakpoints;
  if (breakpoints.has_slots() && !has_live_thread(thread.space.get())) {
    guarded([&] { breakpoints.unmap_slots(tracer_, task); });
  }
  tracer_.detach(task);
  threads_.erase(&task);
}

bool Session::has_live_thread(const TracedSpace* space) const {
  return std::ranges::any_of(threads_, [&](const auto& entry) {
    return !entry.second.ended && (space == nullptr || entry.second.space.get() == space);
  });
}

}  // namespace tally::pmu::ptrace
