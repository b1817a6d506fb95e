#include "pmu/virtual/ptrace/tracee_runner.h"

#include <sched.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>

#include "core/process/clones.h"
#include "core/process/status.h"
#include "pmu/translate/architecture.h"
#include "pmu/translate/supervisor/address_space.h"
#include "pmu/virtual/ptrace/tracee_state.h"

namespace tally::pmu::vpmu {
namespace {

using Mode = Tracee::Mode;
using Phase = Tracee::Phase;
using translate::ThreadEvent;

siginfo_t sent_signal(int signal, int code, int sender) {
  siginfo_t info{};
  info.si_signo = signal;
  info.si_code = code;
  info.si_pid = sender;
  info.si_uid = sender != 0 ? ::getuid() : 0;
  return info;
}

siginfo_t trap_at_pc(GuestThread& thread, int code) {
  siginfo_t info{};
  info.si_signo = SIGTRAP;
  info.si_code = code;
  info.si_addr = reinterpret_cast<void*>(thread.task().registers().pc().value);
  return info;
}

bool is_debug_trap(const siginfo_t& info) {
  return info.si_signo == SIGTRAP && (info.si_code == TRAP_TRACE || info.si_code == TRAP_HWBKPT);
}

bool stops_jobs(int signal) { return signal == SIGSTOP || signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU; }

void note_parent(Tracee& tracee) {
  process::Task& task = tracee.thread->task();
  const std::optional<std::string> parent = process::Status(task.tid()).field("PPid");
  if (!parent || tracee.tracer == nullptr) return;
  tracee.is_tracers_child =
      task.tid() == main_thread(task.pid()) && *parent == std::to_string(raw(tracee.tracer->task().pid()));
}

// With the kernel's numbering, the option that asks for an event is the bit of that number.
constexpr uint64_t option_for(int event) { return uint64_t{1} << event; }

// What the kernel goes by is the signal that the child sends as it ends, which is in another field for clone3.
int spawn_event(Tracee& parent, bool is_vfork) {
  if (is_vfork) return PTRACE_EVENT_VFORK;
  constexpr size_t exit_signal_field = 32;
  uint64_t signal = parent.call.number == SYS_clone ? parent.clone_flags & CSIGNAL : SIGCHLD;
  if (parent.call.number == SYS_clone3) {
    signal =
        parent.thread->task().memory().read_value<uint64_t>({parent.call.arguments[0] + exit_signal_field}).value_or(0);
  }
  return signal == SIGCHLD ? PTRACE_EVENT_FORK : PTRACE_EVENT_CLONE;
}

}  // namespace

void fetch_thread(GuestThread& thread) {
  translate::Supervisor::interrupt(thread);
  if (!thread.is_inside()) thread.task().interrupt();
}

Tracee* TraceeRunner::find(const GuestThread& thread) const {
  const auto found = tracees_.find(thread.number());
  return found == tracees_.end() ? nullptr : &found->second;
}

Tracee& TraceeRunner::attach(GuestThread& thread, GuestThread& tracer, bool is_seized, uint64_t options) {
  Tracee& tracee = tracees_[thread.number()];
  tracee.thread = &thread;
  tracee.tracer = &tracer;
  tracee.id = directory_.ids_of(thread, directory_.depth_of(tracer)).tid;
  tracee.is_seized = is_seized;
  tracee.options = options;
  tracee.job_stop = 0;
  note_parent(tracee);
  thread.set_traced(true);
  thread.task().override_group_stop(true);
  return tracee;
}

// Its filters' SECCOMP_RET_TRACE must now fail calls, so those still come here.
void TraceeRunner::detach(Tracee& tracee, int signal) {
  GuestThread& thread = *tracee.thread;
  tracee.tracer = nullptr;
  tracee.news.reset();
  tracee.mode = Mode::run;
  tracee.wants_interrupt = tracee.has_job_news = tracee.is_listening = false;
  thread.set_traced(!tracee.filters.empty());
  thread.task().override_group_stop(false);
  // The kernel stops it again at the next trap, if its process is stopped.
  if (tracee.job_stop != 0) thread.task().interrupt();
  if (tracee.stop) resume(tracee, Mode::run, signal);
}

void TraceeRunner::resume(Tracee& tracee, Mode mode, int signal) {
  const PtraceStop left = *std::exchange(tracee.stop, std::nullopt);
  tracee.news.reset();
  tracee.mode = mode;
  if (signal != 0 && left.kind == PtraceStop::signal) {
    const int sender = tracee.tracer != nullptr ? raw(tracee.tracer->task().tid()) : 0;
    tracee.to_deliver = signal == left.info.si_signo ? left.info : sent_signal(signal, SI_USER, sender);
  } else if (signal != 0 && (left.kind == PtraceStop::call_entry || left.kind == PtraceStop::call_exit)) {
    tracee.thread->raise(sent_signal(signal, SI_KERNEL, 0));
  }
  advance(tracee);
}

void TraceeRunner::listen(Tracee& tracee) {
  tracee.is_listening = true;
  tracee.thread->task().override_group_stop(false);
  tracee.thread->task().interrupt();
  resume(tracee, tracee.mode, 0);
}

void TraceeRunner::interrupt(Tracee& tracee) {
  tracee.wants_interrupt = true;
  tracee.is_listening = false;
  tracee.thread->task().override_group_stop(true);
  if (!tracee.stop) fetch_thread(*tracee.thread);
}

// Any stop uses up an interrupt, as in the kernel.
void TraceeRunner::stop(Tracee& tracee, const PtraceStop& stop) {
  GuestThread& thread = *tracee.thread;
  if (thread.has_space()) {
    if (thread.stop() == GuestThread::Stop::cancelled_call) supervisor_.leave_skipped_call(thread);
    // Paired calls leave addresses of the cache on the stack, and borrow registers that are dead. A tracer sees both.
    if (std::exchange(thread.space().codegen().pairs_calls, false)) supervisor_.retranslate(thread);
  }
  tracee.wants_interrupt = false;
  tracee.stop = stop;
  tracee.news = W_STOPCODE(stop.code);
  waits_.notify(tracee);
}

void TraceeRunner::stop_for_signal(Tracee& tracee, const siginfo_t& info) {
  if (is_debug_trap(info)) tracee.debug.show_trap(info.si_code == TRAP_TRACE);
  stop(tracee, {PtraceStop::signal, info.si_signo, info});
}

void TraceeRunner::stop_for_notice(Tracee& tracee, PtraceStop::Kind kind, int code) {
  stop(tracee, {kind, code, sent_signal(code & 0x7f, code, tracee.id)});
}

void TraceeRunner::stop_for_event(Tracee& tracee, int event, uint64_t message) {
  tracee.message = message;
  stop_for_notice(tracee, event == PTRACE_EVENT_SECCOMP ? PtraceStop::seccomp : PtraceStop::event,
                  SIGTRAP | event << 8);
}

void TraceeRunner::stop_for_call(Tracee& tracee, PtraceStop::Kind kind) {
  tracee.message = kind == PtraceStop::call_entry ? PTRACE_SYSCALL_INFO_ENTRY : PTRACE_SYSCALL_INFO_EXIT;
  stop_for_notice(tracee, kind, SIGTRAP | (tracee.has_option(PTRACE_O_TRACESYSGOOD) ? 0x80 : 0));
}

void TraceeRunner::stop_for_job_control(Tracee& tracee) {
  tracee.has_job_news = false;
  tracee.message = 0;
  const int signal = tracee.job_stop != 0 ? tracee.job_stop : SIGTRAP;
  stop_for_notice(tracee, PtraceStop::group, signal | (tracee.is_seized ? PTRACE_EVENT_STOP << 8 : 0));
}

void TraceeRunner::advance(Tracee& tracee) {
  while (!tracee.stop && tracee.phase != Phase::running) {
    switch (std::exchange(tracee.phase, Phase::running)) {
      case Phase::entry:
        tracee.phase = Phase::filter;
        tracee.is_call_emulated = tracee.mode == Mode::emulate || tracee.mode == Mode::emulate_step;
        if (tracee.mode == Mode::to_call || tracee.is_call_emulated) stop_for_call(tracee, PtraceStop::call_entry);
        break;
      case Phase::filter: filter_call(tracee); break;
      case Phase::call: make_call(tracee); break;
      case Phase::vfork_done:
        tracee.phase = Phase::exit;
        if (tracee.has_option(PTRACE_O_TRACEVFORKDONE)) {
          stop_for_event(tracee, PTRACE_EVENT_VFORK_DONE, tracee.thread->task().registers().result());
        }
        break;
      case Phase::exit:
        tracee.phase = Phase::between;
        if (tracee.mode == Mode::to_call) stop_for_call(tracee, PtraceStop::call_exit);
        if (tracee.mode == Mode::step) stop_for_signal(tracee, trap_at_pc(*tracee.thread, TRAP_BRKPT));
        break;
      case Phase::between: run_on(tracee); break;
      case Phase::ending:
        supervisor_.resume(*tracee.thread);
        if (tracee.tracer != nullptr) waits_.notify(tracee);
        break;
      default: supervisor_.resume(*tracee.thread);
    }
  }
}

void TraceeRunner::filter_call(Tracee& tracee) {
  const process::Registers& registers = tracee.thread->task().registers();
  if (tracee.is_call_emulated) return skip_call(tracee, static_cast<int64_t>(registers.result()));
  tracee.phase = Phase::call;
  seccomp_data data{static_cast<int>(registers.syscall_number()), translate::seccomp_architecture,
                    registers.pc().value};
  std::ranges::copy(Syscall::of(registers).arguments, data.args);
  const uint32_t verdict = tracee.filters.judge(data);
  if ((verdict & SECCOMP_RET_ACTION_FULL) != SECCOMP_RET_TRACE) return;
  if (!tracee.has_option(PTRACE_O_TRACESECCOMP))
    return skip_call(tracee, data.nr < 0 ? static_cast<int64_t>(registers.result()) : -ENOSYS);
  stop_for_event(tracee, PTRACE_EVENT_SECCOMP, verdict & SECCOMP_RET_DATA);
}

void TraceeRunner::make_call(Tracee& tracee) {
  process::Task& task = tracee.thread->task();
  tracee.call = Syscall::of(task.registers());
  if (static_cast<int>(tracee.call.number) < 0)
    return skip_call(tracee, static_cast<int64_t>(task.registers().result()));
  tracee.clone_flags = process::clone_flags(task).value_or(0);
  tracee.new_filter = FilterRequest::in(tracee.call, task.memory());
  if (tracee.wants_interrupt) task.interrupt();
  supervisor_.resume(*tracee.thread);
}

void TraceeRunner::skip_call(Tracee& tracee, int64_t result) {
  tracee.call.number = tracee.thread->task().registers().syscall_number();
  supervisor_.skip_syscall(*tracee.thread, result);
  on_call_exit(tracee);
}

void TraceeRunner::on_call_exit(Tracee& tracee) {
  GuestThread& thread = *tracee.thread;
  tracee.phase = std::exchange(tracee.is_in_vfork, false) ? Phase::vfork_done : Phase::exit;
  // A call that was not made has lost its number, which a tracer expects to find.
  if (thread.stop() == GuestThread::Stop::cancelled_call) supervisor_.leave_skipped_call(thread);
  if (tracee.call.number != SYS_rt_sigreturn || tracee.is_call_emulated) {
    set_syscall_number(thread.task().change_registers(), tracee.call.number);
  }
  std::optional<FilterRequest> filter = std::exchange(tracee.new_filter, std::nullopt);
  if (!filter || !filter->has_succeeded(static_cast<int64_t>(thread.task().registers().result()))) return;
  tracee.filters.add(std::move(filter->program));
  if ((filter->flags & SECCOMP_FILTER_FLAG_TSYNC) == 0) return;
  for (GuestThread* other : thread.space().threads()) {
    if (other == &thread || other->task().pid() != thread.task().pid()) continue;
    tracees_[other->number()].thread = other;
    tracees_[other->number()].filters = tracee.filters;
    other->set_traced(true);
  }
}

void TraceeRunner::run_on(Tracee& tracee) {
  GuestThread& thread = *tracee.thread;
  process::Task& task = thread.task();
  tracee.sp_at_resume = task.registers().sp();
  if (const std::optional<siginfo_t> info = std::exchange(tracee.to_deliver, std::nullopt)) {
    tracee.expects_job_stop = stops_jobs(info->si_signo);
    if (std::exchange(tracee.is_at_real_signal, false)) {
      task.set_signal_info(*info);
      return supervisor_.resume(thread, info->si_signo);
    }
    supervisor_.send(thread, *info);
  } else if (tracee.wants_interrupt || tracee.has_job_news) {
    tracee.phase = Phase::between;
    return stop_for_job_control(tracee);
  }
  if (!thread.has_space()) return;
  for (size_t slot = 0; slot < DebugRegisters::slots; ++slot) {
    if (const std::optional<Address> address = tracee.debug.breakpoint(slot)) thread.add_probe(*address);
  }
  tracee.passes_breakpoint_at =
      passes_breakpoint(task.registers()) ? std::optional(task.registers().pc()) : std::nullopt;
  tracee.step = tracee.is_stepping() && !tracee.is_listening ? plan_step(thread) : std::nullopt;
  tracee.step ? supervisor_.step_natively(thread) : supervisor_.resume(thread);
}

void TraceeRunner::note_real_stop(Tracee& tracee, const process::Stop& stop) {
  GuestThread& thread = *tracee.thread;
  process::Task& task = thread.task();
  if (tracee.tracer == nullptr) return;
  if (stop.kind == process::Stop::signal && is_debug_trap(task.signal_info())) {
    // If one of Tally's own steps hits a watchpoint, the trap for that step is all that comes.
    const bool is_hidden = thread.is_inside() && task.signal_info().si_code == TRAP_TRACE;
    if (tracee.debug.collect_hits(task.tid()) && is_hidden) thread.raise(trap_at_pc(thread, TRAP_HWBKPT));
  }
  if (stop.kind != process::Stop::interrupted) return;
  // While a process counts as stopped, each of Tally's own interrupts looks like a group-stop.
  const bool is_new = std::exchange(tracee.expects_job_stop, false) && task.group_stop() != 0;
  if (std::exchange(tracee.job_stop, task.group_stop()) == tracee.job_stop && !is_new) return;
  tracee.has_job_news = tracee.job_stop != 0 || tracee.is_seized;
  tracee.is_listening = false;
  task.override_group_stop(true);
  translate::Supervisor::interrupt(thread);
}

void TraceeRunner::on_signal(Tracee& tracee, const siginfo_t& info) {
  GuestThread& thread = *tracee.thread;
  tracee.is_at_real_signal = true;
  // A string instruction traps after each round, and counts once.
  if (const std::optional<Tracee::Step> step = std::exchange(tracee.step, std::nullopt)) {
    const bool is_step = info.si_signo == SIGTRAP && info.si_code == TRAP_TRACE;
    if (thread.task().registers().pc() != step->pc || (is_step && step->is_branch)) {
      supervisor_.add_counts(thread, step->counts);
    }
    if (is_step && after_step) after_step(thread);
    if (is_step && tracee.tracer == nullptr) return;
  }
  tracee.tracer != nullptr ? stop_for_signal(tracee, info) : void(tracee.to_deliver = info);
}

void TraceeRunner::on_probe(Tracee& tracee) {
  GuestThread& thread = *tracee.thread;
  const Address pc = thread.task().registers().pc();
  const uint64_t hits = tracee.tracer != nullptr ? tracee.debug.breakpoints_at(pc) : 0;
  if (hits != 0 && std::exchange(tracee.passes_breakpoint_at, std::nullopt) != pc) {
    tracee.debug.add_hits(hits);
    set_passes_breakpoint(thread.task().change_registers());
    return stop_for_signal(tracee, trap_at_pc(thread, TRAP_HWBKPT));
  }
  const auto wants_it = [&](const GuestThread* sharer) {
    const Tracee* const other = find(*sharer);
    return other != nullptr && other->tracer != nullptr && other->debug.breakpoints_at(pc) != 0;
  };
  if (std::ranges::none_of(thread.space().threads(), wants_it)) thread.remove_probe(pc);
}

void TraceeRunner::on_spawn(Tracee& tracee, GuestThread& child, bool is_vfork) {
  tracee.phase = Phase::inside_call;
  tracee.is_in_vfork = is_vfork;
  const int event = spawn_event(tracee, is_vfork);
  const bool is_reported = tracee.has_option(option_for(event)) && (tracee.clone_flags & CLONE_UNTRACED) == 0;
  const bool is_followed = is_reported || (tracee.tracer != nullptr && (tracee.clone_flags & CLONE_PTRACE) != 0);
  if (!is_followed && tracee.filters.empty()) return supervisor_.resume(child);

  Tracee& heir =
      is_followed ? attach(child, *tracee.tracer, tracee.is_seized, tracee.options) : tracees_[child.number()];
  heir.thread = &child;
  heir.filters = tracee.filters;
  heir.phase = Phase::between;
  heir.job_stop = child.task().pid() == tracee.thread->task().pid() ? tracee.job_stop : 0;
  child.set_traced(true);
  if (is_reported) stop_for_event(tracee, event, heir.id);
  if (is_followed)
    heir.is_seized ? stop_for_job_control(heir) : stop_for_signal(heir, sent_signal(SIGSTOP, SI_USER, 0));
  advance(heir);
}

void TraceeRunner::on_exec(Tracee& tracee) {
  GuestThread& thread = *tracee.thread;
  tracee.phase = Phase::exit;
  tracee.debug = {};
  if (tracee.tracer == nullptr) return;
  const int former = std::exchange(tracee.id, directory_.ids_of(thread, directory_.depth_of(*tracee.tracer)).tid);
  if (tracee.has_option(PTRACE_O_TRACEEXEC)) return stop_for_event(tracee, PTRACE_EVENT_EXEC, former);
  if (!tracee.is_seized) thread.raise(sent_signal(SIGTRAP, SI_USER, tracee.id));
}

void TraceeRunner::on_gone(Tracee& tracee, int status) {
  GuestThread& thread = *std::exchange(tracee.thread, nullptr);
  // A leader leaves no trace when another of its threads execs, and takes its id.
  const bool is_replaced = std::ranges::any_of(tracees_, [&](const auto& entry) {
    return entry.second.thread != nullptr && entry.second.thread->task().tid() == thread.task().tid();
  });
  tracee.stop.reset();
  const bool has_news = tracee.tracer != nullptr && !tracee.is_tracers_child && !is_replaced;
  tracee.news = has_news ? std::optional(status) : std::nullopt;
  if (tracee.tracer != nullptr) waits_.notify(tracee);
  if (!has_news) tracees_.erase(thread.number());
}

void TraceeRunner::finish_instruction(Tracee& tracee, const std::optional<siginfo_t>& fault) {
  tracee.phase = Phase::between;
  tracee.is_at_real_signal = false;
  tracee.step.reset();
  if (fault) {
    tracee.tracer != nullptr ? stop_for_signal(tracee, *fault) : void(tracee.to_deliver = fault);
  } else if (tracee.is_stepping()) {
    stop_for_signal(tracee, trap_at_pc(*tracee.thread, TRAP_TRACE));
  }
  advance(tracee);
}

void TraceeRunner::handle(Tracee& tracee, const ThreadEvent& event) {
  if (event.kind == ThreadEvent::gone) return on_gone(tracee, event.status);
  // A kill takes a tracee out of any stop.
  tracee.stop.reset();
  tracee.news.reset();
  tracee.phase = Phase::between;
  tracee.is_at_real_signal = false;
  if (event.kind != ThreadEvent::signal) tracee.step.reset();
  switch (event.kind) {
    case ThreadEvent::syscall_entry: tracee.phase = Phase::entry; break;
    case ThreadEvent::syscall_exit: on_call_exit(tracee); break;
    case ThreadEvent::signal: on_signal(tracee, event.info); break;
    case ThreadEvent::probe: on_probe(tracee); break;
    case ThreadEvent::spawned: on_spawn(tracee, *event.child, event.vfork); break;
    case ThreadEvent::exec: on_exec(tracee); break;
    case ThreadEvent::delivered:
      if (tracee.is_stepping() && tracee.thread->task().registers().sp() != tracee.sp_at_resume) {
        stop_for_notice(tracee, PtraceStop::event, SIGTRAP);
      }
      break;
    case ThreadEvent::exiting:
      tracee.phase = Phase::ending;
      note_parent(tracee);
      if (tracee.has_option(PTRACE_O_TRACEEXIT) && tracee.thread->task().stopped()) {
        stop_for_event(tracee, PTRACE_EVENT_EXIT, event.status);
      }
      break;
    default: break;
  }
  advance(tracee);
}

}  // namespace tally::pmu::vpmu
