#include "pmu/step/stepper.h"

#include <sys/syscall.h>

#include <algorithm>

#include "core/process/maps.h"
#include "core/process/remote_syscalls.h"
#include "core/process/stop_request.h"
#include "core/process/syscall_result.h"

namespace tally::pmu::step {
namespace {

using process::Resume;
using process::Stop;

constexpr uint64_t trap_bit = uint64_t{1} << (SIGTRAP - 1);

bool may_change_code(long syscall) {
  constexpr std::array<long, 5> calls = {SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_pkey_mprotect};
  return std::ranges::count(calls, syscall) != 0;
}

void drop_unmapped_probes(Tid tid, std::set<Address>& probes) {
  if (probes.empty()) return;
  const auto maps = process::read_maps(tid);
  std::erase_if(probes, [&](Address probe) {
    return std::ranges::none_of(maps, [&](const auto& entry) { return entry.range.contains(probe); });
  });
}

}  // namespace

process::Registers Stepper::SteppedThread::registers() {
  process::Registers view = task_.registers();
  if (in_syscall) view.set_pc(pending_pc);
  return view;
}

int Stepper::run(const Target& target, Observer& observer) {
  observer_ = &observer;
  interest_ = observer.interest();
  process::Child child(target.command);
  const process::StopSignals signals(child.pid());
  observer.launched(child.pid());
  process::Tracer tracer;
  process::Task& task = tracer.launch(child);
  SteppedThread& first = add_thread(task);
  if (process::finish_syscall(tracer, task)) {
    observer.thread_started(first, nullptr);
    observer.program_loaded(first);
    advance(first);
  }
  while (const auto stop = tracer.wait()) handle(*stop);
  return process::shell_status(tracer.root_status().value_or(0));
}

Stepper::SteppedThread& Stepper::add_thread(process::Task& task) {
  rows_.push_back({task.pid(), task.tid(), task.name()});
  return live_.try_emplace(&task, task, rows_.back()).first->second;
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
      thread.probes = std::make_shared<std::set<Address>>();
      thread.syscall = SYS_execve;
      break;
    case Stop::exiting: end(thread); break;
    case Stop::gone:
      end(thread);
      live_.erase(stop.task);
      return;
    default: break;
  }
  stop.task->resume(Resume::to_syscall);
}

void Stepper::advance(SteppedThread& thread) {
  process::Task& task = thread.task();
  if (!thread.in_syscall && !thread.call_interrupted) look_ahead(thread);
  if (thread.in_syscall || thread.call_interrupted || thread.pending.special == Instruction::Special::system_call) {
    restore_mask(thread);
    task.resume(Resume::to_syscall);
  } else {
    unblock_trap(thread);
    task.resume(Resume::step);
  }
}

void Stepper::look_ahead(SteppedThread& thread) {
  process::Task& task = thread.task();
  for (;;) {
    thread.pending_pc = task.registers().pc();
    thread.pending_sp = task.registers().sp();
    if (thread.probes->contains(thread.pending_pc) &&
        thread.announced.emplace(thread.pending_pc, thread.pending_sp).second) {
      observer_->probe_hit(thread, thread.pending_pc);
    }
    thread.pending = next_instruction(task);
    if (!thread.disguise.before_step(task, thread.pending)) break;
    retire(thread);
  }
}

void Stepper::retire(SteppedThread& thread) {
  thread.row.counts.add(counts_of(thread.pending.flow, thread.pending.taken));
  thread.announced.erase({thread.pending_pc, thread.pending_sp});
  if (retired_) retired_(thread, thread.row.counts);
}

void Stepper::on_signal(SteppedThread& thread, int signal) {
  process::Task& task = thread.task();
  const siginfo_t info = task.signal_info();
  if (signal == SIGTRAP && info.si_code > 0) {
    const bool moved = task.registers().pc() != thread.pending_pc;
    const bool stepped = info.si_code == TRAP_TRACE;
    if (stepped || moved) thread.previous = thread.pending_pc;
    if (stepped) thread.disguise.after_step(task, thread.pending);
    if (moved || (stepped && thread.pending.special != Instruction::Special::repeats)) retire(thread);
    if (stepped) return advance(thread);
    thread.pending_pc = task.registers().pc();
  }
  if (observer_->signal_arrived(thread, info) == SignalFate::discard) return advance(thread);
  restore_mask(thread);
  thread.sp_at_delivery = task.registers().sp();
  task.interrupt();
  task.resume(Resume::to_syscall, signal);
}

void Stepper::on_interrupt(SteppedThread& thread) {
  const auto sp = std::exchange(thread.sp_at_delivery, std::nullopt);
  const bool in_handler = sp && *sp != thread.task().registers().sp();
  // A restarted call counts once: when the handler has returned to it.
  if (in_handler && std::exchange(thread.call_interrupted, false) &&
      interrupted_pc(thread.task()) == thread.pending_pc) {
    thread.row.counts.subtract(counts_of(Flow::plain));
  }
  advance(thread);
}

void Stepper::on_syscall_entry(SteppedThread& thread) {
  thread.in_syscall = true;
  if (!std::exchange(thread.call_interrupted, false)) {
    thread.syscall = thread.task().registers().syscall_number();
    if (!interest_.syscalls.empty()) observer_->syscall_entered(thread, thread.syscall);
    retire(thread);
  }
  advance(thread);
}

void Stepper::on_syscall_exit(SteppedThread& thread) {
  thread.in_syscall = false;
  const uint64_t result = thread.task().registers().result();
  thread.call_interrupted = thread.syscall != SYS_rt_sigreturn && process::awaits_restart(result);
  // Setting the mask now would undo the temporary one of an interrupted epoll_pwait, and lose its signal.
  if (result == static_cast<uint64_t>(-EINTR) && thread.syscall != SYS_rt_sigreturn) thread.mask_may_differ = false;
  if (thread.syscall == SYS_execve && result == 0) {
    observer_->program_loaded(thread);
  } else if (interest_.code && may_change_code(thread.syscall)) {
    drop_unmapped_probes(thread.task().tid(), *thread.probes);
    observer_->code_changed(thread);
  }
  advance(thread);
}

void Stepper::on_spawn(SteppedThread& parent, process::Task& task) {
  SteppedThread& child = add_thread(task);
  const bool shares_memory = &task.memory() == &parent.task().memory();
  child.probes = shares_memory ? parent.probes : std::make_shared<std::set<Address>>(*parent.probes);
  observer_->thread_started(child, &parent);
  advance(child);
}

void Stepper::end(SteppedThread& thread) {
  if (std::exchange(thread.ended, true)) return;
  thread.row.name = thread.task().name();
  observer_->thread_ending(thread);
}

// A step that ends while SIGTRAP is blocked makes the kernel unblock it and reset its handler. So it is unblocked
// for steps, and blocked again wherever the program could tell: in system calls and signal frames.
void Stepper::unblock_trap(SteppedThread& thread) {
  if (!std::exchange(thread.mask_may_differ, false)) return;
  const uint64_t mask = thread.task().blocked_signals();
  thread.trap_unblocked = (mask & trap_bit) != 0;
  if (thread.trap_unblocked) thread.task().set_blocked_signals(mask & ~trap_bit);
}

void Stepper::restore_mask(SteppedThread& thread) {
  if (std::exchange(thread.trap_unblocked, false)) {
    thread.task().set_blocked_signals(thread.task().blocked_signals() | trap_bit);
  }
  thread.mask_may_differ = true;
}

}  // namespace tally::pmu::step
