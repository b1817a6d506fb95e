#include "pmu/translate/supervisor/supervisor.h"

#include <sched.h>
#include <sys/syscall.h>

#include <algorithm>

#include "core/error.h"
#include "pmu/conditions.h"

namespace tally::pmu::translate {

using process::Stop;

process::Registers GuestThread::registers() {
  process::Registers view = task_.registers();
  view.raw.gs_base = 0;
  if (halt_ == Halt::in_call) view.set_pc(view.pc() - process::syscall_instruction().size());
  return view;
}

void GuestThread::add_probe(Address address) { supervisor_.add_probe(*this, address); }

// Its stop stays in the code, and is passed over.
void GuestThread::remove_probe(Address address) {
  if (space_) space_->probes().erase(address);
}

size_t SupervisorOptions::add_clock(events::Portable event, bool has_deadlines) {
  if (codegen.clocks.size() == CodegenOptions::most_clocks) {
    throw Error(fmt::format("the translate engine has only {} clocks", CodegenOptions::most_clocks),
                "record fewer events at once");
  }
  codegen.clocks.push_back({event, has_deadlines});
  return codegen.clocks.size() - 1;
}

Supervisor::Supervisor(SupervisorOptions options, Observer& observer)
    : options_(std::move(options)),
      clockless_(options_.codegen),
      observer_(observer),
      interest_(observer.interest()),
      translations_(options_.use_cache) {
  clockless_.clocks.clear();
}

Supervisor::~Supervisor() = default;

void Supervisor::launch(process::Command command) {
  command.before_exec.push_back(process::stop_at_syscalls(syscall_rules()));
  process::Child child(command);
  stop_signals_.emplace(child.pid());
  observer_.launched(child.pid());
  start_program(add_thread(tracer_.launch(child)), true);
}

std::optional<ThreadEvent> Supervisor::wait() { return next_event(true); }
std::optional<ThreadEvent> Supervisor::poll() { return next_event(false); }

std::optional<ThreadEvent> Supervisor::next_event(bool block) {
  while (events_.empty()) {
    const std::optional<Stop> stop = block ? work_until_stop() : tracer_.poll();
    if (!stop) return std::nullopt;
    handle(*stop);
  }
  ThreadEvent event = std::move(events_.front());
  events_.pop_front();
  return event;
}

void Supervisor::handle(const Stop& stop) {
  if (stop.kind == Stop::wakeup) return events_.push_back({ThreadEvent::wakeup});
  const auto found = threads_.find(stop.task);
  // A clone whose parent was killed before it could be announced.
  if (found == threads_.end()) {
    stop.task->resume();
    return;
  }
  GuestThread& thread = *found->second;
  ++stops_;
  if (stop.kind == Stop::gone || stop.kind == Stop::exiting) {
    // A kill moves a stopped thread on to its last stop, which a resume meant for the earlier one then ends unseen.
    if (!thread.ended_) {
      end(thread, stop.kind == Stop::exiting);
      events_.push_back({.kind = ThreadEvent::exiting, .thread = &thread, .status = stop.number});
    }
    if (stop.kind == Stop::exiting) return;
    events_.push_back({.kind = ThreadEvent::gone, .thread = &thread, .status = stop.number});
    last_gone_ = std::move(threads_.extract(found).mapped());
    return;
  }
  // If it has been killed since, its last stop comes next.
  if (thread.ended_ || !stop.task->fetch_registers()) return;
  thread.halt_ = Halt::plain;
  switch (stop.kind) {
    case Stop::seccomp: return on_seccomp(thread);
    case Stop::syscall: return on_syscall_exit(thread);
    case Stop::signal: return on_signal(thread, stop.number);
    case Stop::spawned: return on_spawn(thread, stop);
    case Stop::exec: return start_program(thread, false);
    default: return on_interrupt(thread);
  }
}

void Supervisor::resume(GuestThread& thread, int signal) {
  if (thread.ended_) {
    if (thread.task_.stopped()) thread.task_.resume();
  } else if (signal != 0) {
    deliver(thread, signal);
  } else if (thread.halt_ == Halt::in_call) {
    run_syscall(thread);
  } else {
    enter(thread);
  }
}

void Supervisor::carry_on(const ThreadEvent& event) {
  if (event.kind == ThreadEvent::wakeup || event.kind == ThreadEvent::gone) return;
  if (event.child != nullptr) resume(*event.child);
  resume(*event.thread, event.kind == ThreadEvent::signal ? event.info.si_signo : 0);
}

void Supervisor::interrupt(GuestThread& thread) {
  thread.interrupt_asked_ = true;
  if (thread.inside_) thread.task_.interrupt();
}

GuestThread& Supervisor::add_thread(process::Task& task) {
  rows_.push_back({task.pid(), task.tid(), task.name()});
  auto& thread = threads_[&task] = std::make_unique<GuestThread>(*this, task, rows_.back(), rows_.size() - 1);
  thread->deadlines_.resize(options_.codegen.clocks.size());
  return *thread;
}

void Supervisor::start_program(GuestThread& thread, bool first) {
  part(thread);
  thread.call_ = -1;
  thread.halt_ = Halt::plain;
  thread.announced_.clear();
  thread.faulted_.clear();
  if (!process::finish_syscall(tracer_, thread.task_)) return;
  if (options_.replace_program) options_.replace_program(tracer_, thread.task_);
  const bool has_deadline = std::ranges::any_of(thread.deadlines_, &std::optional<uint64_t>::has_value);
  const CodegenOptions& codegen = options_.lazy_clocks && !has_deadline ? clockless_ : options_.codegen;
  join(thread, std::make_shared<AddressSpace>(codegen, translations_, tracer_, thread.task_));
  if (!thread.area_) return;
  if (first) observer_.thread_started(thread, nullptr);
  observer_.program_loaded(thread);
  for (Instrument* instrument : instruments_) instrument->begins(thread, nullptr);
  report(ThreadEvent::exec, thread);
}

void Supervisor::on_spawn(GuestThread& parent, const Stop& stop) {
  if (parent.inside_) {
    leave(parent, position_of(parent, parent.task_.registers().pc()));
    parent.call_reported_ = false;
  }
  // The call has begun, so that run_syscall() has only to let it go on.
  parent.call_ = SYS_clone;
  parent.halt_ = Halt::in_call;
  GuestThread& child = start_child(parent, *stop.child);
  events_.push_back({.kind = ThreadEvent::spawned, .thread = &parent, .child = &child, .vfork = stop.vfork});
}

GuestThread& Supervisor::start_child(GuestThread& parent, process::Task& task) {
  GuestThread& child = add_thread(task);
  drain_log(parent);
  process::Registers& registers = task.change_registers();
  registers.set_pc(parent.task_.registers().pc());
  registers.raw.rcx = parent.task_.registers().raw.rcx;
  join(child, &task.memory() == &parent.task_.memory() ? parent.space_ : parent.space_->fork(task));
  observer_.thread_started(child, &parent);
  if (!child.area_) return child;
  for (Instrument* instrument : instruments_) instrument->begins(child, &parent);
  return child;
}

GuestThread* Supervisor::clone(GuestThread& thread, uint64_t flags) {
  const SoftwareCounts so_far = counts(thread);
  const Tid tid{static_cast<int>(call(thread, SYS_clone, {flags, 0, 0, 0, 0}))};
  const std::vector<process::Task*> tasks = tracer_.tasks();
  const auto task = std::ranges::find(tasks, tid, &process::Task::tid);
  if (task == tasks.end()) return nullptr;
  (*task)->change_registers() = thread.task_.registers();
  (*task)->set_blocked_signals(thread.task_.blocked_signals());
  GuestThread& child = start_child(thread, **task);
  child.row_.counts = so_far;
  child.announced_ = thread.announced_;
  child.faulted_ = thread.faulted_;
  child.clock_origins_.clear();
  if (child.area_) set_clocks(child);
  return &child;
}

void Supervisor::join(GuestThread& thread, std::shared_ptr<AddressSpace> space) {
  thread.area_ = space->take_area(thread.task_);
  if (!thread.area_) return;
  thread.space_ = std::move(space);
  thread.space_->threads().push_back(&thread);
  thread.area_->start_log();
  set_clocks(thread);
}

// Leaves the address space, at exec or for good.
void Supervisor::part(GuestThread& thread) {
  if (!thread.space_) return;
  counts(thread);
  drain_log(thread);
  for (Instrument* instrument : instruments_) instrument->ends(thread);
  std::erase(thread.space_->threads(), &thread);
  thread.space_->give_back(std::move(thread.area_));
  thread.space_.reset();
  thread.clock_origins_.clear();
}

// For a thread that will run no more, wherever it is.
void Supervisor::take_out(GuestThread& thread, Address pc) {
  const Position position = position_of(thread, pc);
  if (position.node != no_node) depart(position, thread.corrections_[position.unit]);
  thread.may_have_relinked_ = false;
  now_outside(thread);
}

void Supervisor::end(GuestThread& thread, bool has_registers) {
  thread.ended_ = true;
  if (last_entered_ == &thread) last_entered_ = nullptr;
  // With no last stop, it was killed in the stop before, and has not moved.
  if (thread.inside_)
    take_out(thread,
             has_registers && thread.task_.fetch_registers() ? thread.task_.registers().pc() : thread.entered_at_);
  thread.row_.name = thread.task_.name();
  part(thread);
  observer_.thread_ending(thread);
}

void Supervisor::add_probe(GuestThread& thread, Address address) {
  if (!thread.space_ || !thread.space_->probes().insert(address).second) return;
  for (const std::shared_ptr<Unit>& unit : std::vector(thread.space_->units())) {
    if (!unit->range().contains(address) || unit->add_probe(unit->offset_of(address))) continue;
    retire(*thread.space_, *unit, false);
  }
}

void Supervisor::describe(Measurement& measurement) const {
  measurement.statistics["stops"] = stops_;
  measurement.statistics["translated_blocks"] = translations_.blocks();
  measurement.statistics["blocks_from_cache"] = translations_.blocks_from_cache();
  measurement.statistics["blocks_loaded"] = translations_.blocks_from_images();
  std::set<std::string> libcs = translations_.modules();
  std::erase_if(libcs, [](const std::string& path) { return !is_libc(path); });
  measurement.conditions["libc"] = describe_libcs(libcs);
  measurement.notes.insert(measurement.notes.end(), notes_.begin(), notes_.end());
}

}  // namespace tally::pmu::translate
