#include "pmu/step/stepper.h"

#include <sys/syscall.h>

#include <set>

#include "core/process/remote_syscalls.h"
#include "core/process/stop_request.h"
#include "core/process/syscall_result.h"
#include "core/signals.h"
#include "pmu/tracing/call_effects.h"
#include "pmu/tracing/code_changes.h"
#include "pmu/tracing/dumpable.h"
#include "pmu/tracing/machine_code.h"
#include "pmu/tracing/ptrace_emulator.h"
#include "pmu/tracing/remapped.h"

namespace tally::pmu::step {
namespace {

using process::Resume;
using process::Stop;

// The flags of rseq. A step would abort every restartable sequence, so that call is made to fail.
constexpr size_t rseq_flags = 2;
constexpr uint64_t invalid_rseq_flags = ~uint64_t{0};

std::vector<uint8_t> code_to_compare(process::Task& task, Address address) {
  std::vector<uint8_t> code(longest_instruction);
  code.resize(task.memory().read(address, code));
  return code;
}

}  // namespace

void Stepper::SteppedThread::add_probe(Address address) { probes->emplace(address, code_to_compare(traced, address)); }

int Stepper::run(const Target& target, Observer& observer) {
  observer_ = &observer;
  interest_ = observer.interest();
  interceptors_.add(std::make_unique<PtraceEmulator>());
  interceptors_.add(std::make_unique<DumpableFlag>());
  process::Child child(target.command);
  const process::StopSignals signals(child.pid());
  observer.launched(child.pid());
  process::Tracer tracer;
  tracer_ = &tracer;
  process::Task& task = tracer.launch(child);
  SteppedThread& first = add_thread(task, nullptr);
  const bool alive = process::finish_syscall(tracer, task);
  observer.thread_started(first, nullptr);
  if (alive) {
    load_program(first);
    advance(first);
  }
  while (const auto stop = tracer.wait()) handle(*stop);
  return process::shell_status(tracer.root_status().value_or(0));
}

Stepper::SteppedThread& Stepper::add_thread(process::Task& task, SteppedThread* parent) {
  rows_.push_back({task.pid(), task.tid(), task.name()});
  SteppedThread& thread = live_.try_emplace(&task, task, rows_.back()).first->second;
  thread.connect(interceptors_, [this, &thread] { advance(thread); });
  interceptors_.thread_started(thread, parent);
  return thread;
}

void Stepper::handle(const Stop& stop) {
  if (stop.kind == Stop::wakeup) return;
  SteppedThread& thread = live_.at(stop.task);
  switch (stop.kind) {
    case Stop::signal: return on_signal(thread, stop.number);
    case Stop::syscall: return thread.in_syscall ? on_syscall_exit(thread) : on_syscall_entry(thread);
    case Stop::interrupted: return on_interrupt(thread);
    case Stop::spawned: on_spawn(thread, *stop.child); break;
    case Stop::exec:
      thread.probes = std::make_shared<Probes>();
      thread.resumption = {};
      thread.syscall = SYS_execve;
      break;
    case Stop::exiting:
      // A kill can overtake the report of a step.
      if (thread.stepping && stop.task->registers().pc() != thread.before.pc()) retire(thread);
      end(thread);
      break;
    case Stop::gone:
      end(thread);
      live_.erase(stop.task);
      return;
    default: break;
  }
  stop.task->resume(Resume::to_syscall);
}

void Stepper::advance(SteppedThread& thread, int signal) {
  process::Task& task = thread.task();
  if (!thread.prepare_to_resume()) return;
  const bool in_kernel = thread.in_syscall || thread.call_interrupted;
  if (!in_kernel) look_ahead(thread);
  thread.stepping = !in_kernel && thread.pending.special != Instruction::Special::system_call;
  if (!in_kernel) thread.throttle.end_if_due(task);
  if (const auto deadline = thread.wait.deadline()) tracer_->interrupt_at(task, *deadline);
  if (thread.stepping && thread.pending.special != Instruction::Special::traps && !thread.disguise.traps_itself()) {
    thread.trap_mask.unblock(task);
  } else {
    thread.trap_mask.restore(task);
  }
  task.resume(thread.stepping ? Resume::step : Resume::to_syscall, signal);
}

void Stepper::look_ahead(SteppedThread& thread) {
  process::Task& task = thread.task();
  for (;;) {
    thread.before = task.registers();
    if (thread.probes->contains(thread.before.pc()) && !thread.resumption.has(thread.before, Resumption::probed)) {
      thread.resumption.begun(thread.before, Resumption::probed);
      observer_->probe_hit(thread, thread.before.pc());
    }
    thread.pending = next_instruction(task);
    if (!thread.disguise.before_step(task, thread.pending)) break;
    retire(thread);
  }
}

void Stepper::on_marker(SteppedThread& thread, RegionMarker marker) {
  const std::optional<Mark> mark = read_mark(thread, marker);
  if (!mark || !regions_.mark(thread, *mark, thread.row.counts)) return;
  for (auto& [task, other] : live_) {
    if (!other.ended) regions_.catch_up(other, other.row.counts);
  }
}

void Stepper::retire(SteppedThread& thread) {
  const SoftwareCounts added = counts_of(thread.pending.flow, thread.pending.taken, thread.pending.memory);
  thread.row.counts.add(added);
  thread.resumption.completed();
  thread.stepping = false;
  if (thread.pending.marker) on_marker(thread, *thread.pending.marker);
  if (look_back_) {
    thread.looking_back = true;
    look_back_(thread, added, thread.row.counts);
    thread.looking_back = false;
  }
  if (retired_) retired_(thread, thread.row.counts);
}

void Stepper::on_signal(SteppedThread& thread, int signal) {
  process::Task& task = thread.task();
  siginfo_t info = task.signal_info();
  if (!task.fetch_registers()) return;  // it has been killed
  thread.delay.end(task);
  const bool reported = thread.stepping && thread.resumption.in_progress();
  if (reported && thread.pending.special == Instruction::Special::none && thread.delay.begin(task, signal)) {
    task.resume(Resume::step, signal);
    return;
  }
  if (signal == SIGTRAP && std::exchange(thread.stepping, false)) {
    const bool is_also_the_programs = thread.disguise.traps_itself();
    // A SIGTRAP from elsewhere can take the place of a step's, so the pc has a say too.
    const bool moved = task.registers().pc() != thread.before.pc();
    const bool stepped = info.si_code == TRAP_TRACE;
    if (stepped || moved) {
      thread.previous = thread.before.pc();
      thread.disguise.after_step(task, thread.pending);
    }
    thread.disguise.mend_flags(task);
    if (moved || (stepped && thread.pending.special != Instruction::Special::repeats)) retire(thread);
    if (stepped && !is_also_the_programs) return advance(thread);
  }
  thread.disguise.mend_flags(task);
  if (thread.throttle.begin(task)) return advance(thread, signal);
  if (signal == SIGTRAP && info.si_code <= 0 && !thread.trap_mask.admits(task, info)) return advance(thread);
  if (observer_->signal_arrived(thread, info) == SignalFate::discard) return advance(thread);

  if (signal == SIGTRAP) thread.trap_mask.action().note_delivery();
  thread.trap_mask.restore(task);
  thread.throttle.end(task);
  thread.stepping = false;
  thread.sp_at_delivery = task.registers().sp();
  task.interrupt();
  task.resume(Resume::to_syscall, signal);
}

void Stepper::on_interrupt(SteppedThread& thread) {
  const auto sp = std::exchange(thread.sp_at_delivery, std::nullopt);
  if (sp && *sp != thread.task().registers().sp()) {
    thread.resumption.handler_entered();
    thread.wait.call_ended();
    thread.disguise.after_kernel(thread.task());
    thread.call_interrupted = false;
  }
  // Job control can stop a thread between a step and its report, which is then still to come.
  if (thread.stepping && (status_signals(thread.task().tid(), {"SigPnd"}) & signal_bit(SIGTRAP)) != 0) {
    thread.task().resume(Resume::step);
    return;
  }
  thread.disguise.mend_flags(thread.task());
  thread.park_if_held();
  advance(thread);
}

void Stepper::on_syscall_entry(SteppedThread& thread) {
  process::Task& task = thread.task();
  thread.in_syscall = true;
  thread.call_interrupted = false;
  const Address pc = thread.before.pc();
  thread.before = task.registers();
  thread.before.set_pc(pc);
  thread.syscall = thread.before.syscall_number();
  thread.throttle.call_entered(task);
  thread.wait.call_entered(thread.before);
  if (!thread.resumption.has(thread.before, Resumption::called)) {
    thread.resumption.begun(thread.before, Resumption::called);
    if (!interest_.syscalls.empty()) observer_->syscall_entered(thread, thread.syscall);
    retire(thread);
  }
  thread.resumption.completed();
  if (thread.syscall == SYS_rt_sigaction) thread.trap_mask.action().note_sigaction(task);
  if (thread.syscall == SYS_rseq) task.change_registers().set_syscall_argument(rseq_flags, invalid_rseq_flags);
  thread.intercept_entry();
  advance(thread);
}

void Stepper::on_syscall_exit(SteppedThread& thread) {
  process::Task& task = thread.task();
  thread.in_syscall = false;
  thread.intercept_exit();
  thread.disguise.after_kernel(task);
  const uint64_t result = task.registers().result();
  const bool will_restart = thread.wait.hide_wakeup(task) || process::awaits_restart(result);
  if (!will_restart) thread.wait.call_ended();
  if (thread.syscall == SYS_rt_sigreturn) {
    thread.resumption.handler_returned(task.registers());
  } else if (will_restart) {
    thread.call_interrupted = true;
    thread.resumption.begun(thread.before, Resumption::called);
  } else if (result == static_cast<uint64_t>(-EINTR)) {
    thread.trap_mask.leave_alone();
  } else if (thread.syscall == SYS_rseq) {
    task.change_registers().set_syscall_argument(rseq_flags, thread.before.syscall_argument(rseq_flags));
    task.change_registers().set_result(-ENOSYS);
  } else if (thread.syscall == SYS_execve && result == 0) {
    load_program(thread);
  } else if (interest_.code) {
    follow_code(thread, result);
  }
  if (!interest_.syscalls.empty()) observer_->syscall_exited(thread);
  advance(thread);
}

void Stepper::follow_code(SteppedThread& thread, uint64_t result) {
  const process::Registers& call = thread.before;
  if (may_change_code(call) && !only_withholds_execution(call)) {
    thread.remapped_ranges = remapped_by(call, result);
    observer_->code_changed(thread);
    thread.remapped_ranges.reset();
  } else if (writes_through_descriptor(thread.syscall)) {
    check_probed_code();
  }
}

// The file may be mapped in any process. Once it holds other code, a probe's address no longer means what it did.
void Stepper::check_probed_code() {
  std::set<const Probes*> checked;
  for (auto& [task, thread] : live_) {
    if (thread.ended || thread.probes->empty() || !checked.insert(thread.probes.get()).second) continue;
    for (const auto& [address, code] : *thread.probes) {
      const std::vector<uint8_t> now = code_to_compare(*task, address);
      if (now.size() == code.size() && now != code) observer_->probe_missed(thread, address);
    }
  }
}

void Stepper::load_program(SteppedThread& thread) {
  regions_.close_all(thread, thread.row.counts);
  regions_.begin(thread, nullptr, thread.row.counts);
  thread.trap_mask.action().program_loaded(thread.task());
  interceptors_.program_loaded(thread);
  observer_->program_loaded(thread);
}

void Stepper::on_spawn(SteppedThread& parent, process::Task& task) {
  SteppedThread& child = add_thread(task, &parent);
  const bool shares_memory = &task.memory() == &parent.task().memory();
  child.probes = shares_memory ? parent.probes : std::make_shared<Probes>(*parent.probes);
  if (!shares_memory) child.resumption = parent.resumption;
  child.trap_mask = parent.trap_mask.inherited(task.pid() == parent.task().pid());
  child.disguise.after_kernel(task);
  parent.throttle.spawned(parent.task(), task);
  regions_.begin(child, &parent, child.row.counts);
  observer_->thread_started(child, &parent);
  advance(child);
}

void Stepper::end(SteppedThread& thread) {
  if (std::exchange(thread.ended, true)) return;
  thread.stop_intercepting();
  thread.row.name = thread.task().name();
  regions_.close_all(thread, thread.row.counts);
  observer_->thread_ending(thread);
}

}  // namespace tally::pmu::step
