#include "pmu/translate/supervisor/threads.h"

#include <sys/syscall.h>

#include <algorithm>

namespace tally::pmu::translate {

GuestThread* Threads::find(const process::Task& task) const {
  const auto found = threads_.find(&task);
  return found == threads_.end() ? nullptr : found->second.get();
}

std::vector<GuestThread*> Threads::all() const {
  std::vector<GuestThread*> all;
  all.reserve(threads_.size());
  for (const auto& [task, thread] : threads_) all.push_back(thread.get());
  return all;
}

GuestThread& Threads::add(process::Task& task) {
  rows_.push_back({task.pid(), task.tid(), task.name()});
  return *(threads_[&task] = std::make_unique<GuestThread>(supervisor_, task, rows_.back(), rows_.size() - 1));
}

void Threads::load_program(GuestThread& thread, bool is_first) {
  process::Task& task = thread.task();
  if (!is_first) run_.cpu_sharing.program_loaded(task);
  // A 32-bit system call is made from inside.
  if (thread.is_inside()) dispatcher_.take_out(thread, dispatcher_.last_resumed(thread).at);
  leave_space(thread);
  thread.set_stop(GuestThread::Stop::plain);
  syscalls_.forget(thread);
  probes_.forget(thread);
  dispatcher_.program_loaded(thread);
  if (is_first) run_.interceptors.thread_started(thread, nullptr);
  if (!process::finish_syscall(run_.tracer, task)) return;
  map_runtime(task);
  if (run_.options.replace_program) run_.options.replace_program(run_.tracer, task);

  join(thread, make_space(thread, false));
  if (!thread.has_space()) return;
  run_.interceptors.program_loaded(thread);
  if (is_first) run_.observer.thread_started(thread, nullptr);
  run_.observer.program_loaded(thread);
  for (Instrument* instrument : run_.instruments) instrument->begins(thread, nullptr);
  run_.report({ThreadEvent::exec, &thread});
}

void Threads::map_runtime(process::Task& task) {
  RemoteMemory(run_.tracer, task, limits_, 0).map_runtime(run_.spare_memory.runtime_tables());
}

std::shared_ptr<AddressSpace> Threads::make_space(GuestThread& thread, bool running) {
  const AddressSpace::Services services{run_.tracer, run_.translations, run_.spare_memory, limits_};
  auto space = std::make_shared<AddressSpace>(run_.options.codegen, services, thread.task(), running);
  const bool needs_clocks = clocks_.has_deadline(thread) || run_.programs_with_clocks.contains(space->program());
  if (run_.options.lazy_clocks && !needs_clocks) space->codegen().clocks.clear();
  syscalls_.watch_in(*space);
  return space;
}

void Threads::adopt(std::span<const RunningThread> threads) {
  std::map<const process::Memory*, std::pair<GuestThread*, std::shared_ptr<AddressSpace>>> programs;
  for (const RunningThread& running : threads) {
    process::Task& task = *running.task;
    GuestThread& thread = add(task);
    auto& [first, space] = programs[&task.memory()];
    run_.interceptors.thread_started(thread, first);
    if (first == nullptr) {
      first = &thread;
      map_runtime(task);
      space = make_space(thread, true);
    }
    if (running.has_socket_timeouts) space->watch_syscall(process::SeccompRule::any);
    join(thread, space);
    if (first == &thread && thread.has_space()) run_.interceptors.program_loaded(thread);
    probes_.attempts(thread) = running.resumption;
    dispatcher_.timed_wait(thread) = running.wait;
    run_.observer.driver_changed(thread);
    if (!thread.has_space()) continue;
    // Making calls has taken it past the point at which the kernel restarts the one that it was in.
    task.interrupt();
    run_.report({ThreadEvent::interrupted, &thread});
  }
}

void Threads::on_spawn(GuestThread& parent, const process::Stop& stop) {
  syscalls_.note_spawning(parent);
  GuestThread& child = start_child(parent, *stop.child);
  run_.report({.kind = ThreadEvent::spawned, .thread = &parent, .child = &child, .vfork = stop.vfork});
}

GuestThread& Threads::start_child(GuestThread& parent, process::Task& task) {
  GuestThread& child = add(task);
  run_.cpu_sharing.spawned(parent.task(), task);
  counters_.drain_log(parent);
  copy_return_state(parent.task().registers(), task.change_registers());
  dispatcher_.inherit(child, parent);
  const bool shares_memory = &task.memory() == &parent.task().memory();
  if (!shares_memory) probes_.attempts(child) = Resumption(probes_.attempts(parent));
  run_.interceptors.thread_started(child, &parent);
  join(child, shares_memory ? parent.shared_space() : parent.space().fork(task));
  run_.observer.thread_started(child, &parent);
  if (!child.has_space()) return child;
  for (Instrument* instrument : run_.instruments) instrument->begins(child, &parent);
  return child;
}

GuestThread* Threads::clone(GuestThread& thread, uint64_t flags) {
  run_.cpu_sharing.suspend(thread.task());
  const SoftwareCounts so_far = counters_.drain_all(thread);
  const Tid tid{static_cast<int>(syscalls_.call(thread, {SYS_clone, {flags}}))};
  const std::vector<process::Task*> tasks = run_.tracer.tasks();
  const auto task = std::ranges::find(tasks, tid, &process::Task::tid);
  if (task == tasks.end()) return nullptr;
  (*task)->change_registers() = thread.task().registers();
  (*task)->set_blocked_signals(thread.task().blocked_signals());
  GuestThread& child = start_child(thread, **task);
  child.row().counts = so_far;
  probes_.attempts(child) = Resumption(probes_.attempts(thread));
  clocks_.stop(child);
  if (child.has_space()) clocks_.start(child);
  return &child;
}

void Threads::join(GuestThread& thread, std::shared_ptr<AddressSpace> space) {
  thread.join(std::move(space));
  if (thread.has_space()) clocks_.start(thread);
  event_logs_.begin(thread);
}

// At exec, or for good.
void Threads::leave_space(GuestThread& thread) {
  if (!thread.has_space()) return;
  event_logs_.end(thread);
  counters_.drain_all(thread);
  counters_.drain_log(thread);
  for (Instrument* instrument : run_.instruments) instrument->ends(thread);
  thread.leave_space();
  clocks_.stop(thread);
}

void Threads::end(GuestThread& thread, bool has_registers) {
  process::Task& task = thread.task();
  thread.set_ended();
  run_.cpu_sharing.ending(task);
  // With no last stop, it was killed in the stop before, and has not moved.
  if (thread.is_inside()) {
    const bool has_moved = has_registers && task.fetch_registers();
    dispatcher_.take_out(thread, has_moved ? task.registers().pc() : dispatcher_.last_resumed(thread).at);
  }
  thread.row().name = task.name();
  leave_space(thread);
  run_.interceptors.thread_ending(thread);
  run_.observer.thread_ending(thread);
}

}  // namespace tally::pmu::translate
