#include "core/process/tracer.h"

#include <sched.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include <algorithm>

#include "core/clock.h"
#include "core/error.h"
#include "core/files.h"
#include "core/process/clones.h"
#include "core/process/proc_file.h"
#include "core/process/status.h"
#include "core/text.h"

namespace tally::process {
namespace {

constexpr long follow_options = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE |
                                PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT | PTRACE_O_TRACESECCOMP;
constexpr int wait_options = __WALL | __WNOTHREAD;

std::string status_field(Pid pid, std::string_view name) { return Status(main_thread(pid)).field(name).value_or("0"); }

Error cannot_trace(Pid pid, int error_number, bool own_child) {
  const std::string operation = own_child ? "trace the program" : fmt::format("trace process {}", pid);
  const auto fail = [&](std::string remedy) {
    return os_error(error_number, operation + " with ptrace", std::move(remedy));
  };
  if (error_number == ESRCH) return fail("check the process id");
  if (const std::string tracer = status_field(pid, "TracerPid"); tracer != "0") {
    return fail(fmt::format("process {} traces it already; end that debugger, or run Tally outside it", tracer));
  }
  const auto scope = parse_unsigned(trim(try_read_file("/proc/sys/kernel/yama/ptrace_scope").value_or("0")));
  if (scope >= (own_child ? 2U : 1U)) {
    return fail(fmt::format("kernel.yama.ptrace_scope is {}; lower it, or run with CAP_SYS_PTRACE", *scope));
  }
  if (status_field(Pid{::getpid()}, "Seccomp") != "0") {
    return fail("a seccomp filter is in force; let it allow ptrace (in Docker, --cap-add=SYS_PTRACE)");
  }
  return fail("run as the owner of the process, or with CAP_SYS_PTRACE");
}

// For a thread that has no Task, and is on its way out.
void let_die(int tid) {
  if (::ptrace(PTRACE_CONT, tid, 0, 0) != 0 && errno != ESRCH) check_os(-1, "let thread {} end", tid);
}

}  // namespace

Error killed_before_start(int exit_status) {
  return Error("the program was killed before it started").with_exit_status(exit_status);
}

Tracer::~Tracer() {
  if (!launched_) return;
  kill_all();
  // Each task stops once more on its way out, and a leader is reported only after the rest of its group.
  int status = 0;
  for (const auto& [tid, task] : tasks_) ::ptrace(PTRACE_CONT, raw(tid), 0, 0);
  while (!tasks_.empty()) {
    const int tid = retry_interrupted([&] { return ::waitpid(-1, &status, wait_options); });
    if (tid < 0) break;
    if (WIFSTOPPED(status)) {
      ::kill(tid, SIGKILL);
      ::ptrace(PTRACE_CONT, tid, 0, 0);
    } else {
      tasks_.erase(Tid{tid});
    }
  }
}

void Tracer::kill_all() const {
  for (const auto& [tid, task] : tasks_) ::kill(raw(task->pid()), SIGKILL);
  for (const auto& [tid, status] : early_) {
    if (WIFSTOPPED(status)) ::kill(raw(tid), SIGKILL);
  }
}

Task& Tracer::add(Pid pid, Tid tid, std::shared_ptr<Memory> memory) {
  waiter_.expect(tid);
  if (orphans_) orphans_->note_new_process();
  return *(tasks_[tid] = std::make_unique<Task>(pid, tid, std::move(memory)));
}

Task& Tracer::launch(Child& child) {
  root_ = child.pid();
  if (::ptrace(PTRACE_SEIZE, raw(root_), 0, follow_options | PTRACE_O_EXITKILL) != 0) {
    const int error = errno;
    throw has_ended(main_thread(root_)) ? killed_before_start(128 + SIGKILL) : cannot_trace(root_, error, true);
  }
  launched_ = true;
  orphan_policy_ = child.orphans();
  Task& task = add(root_, main_thread(root_), nullptr);
  task.memory_ = std::make_shared<Memory>(task.tid());
  child.release();
  while (const auto stop = wait_for(task)) {
    if (stop->kind == Stop::exec) return task;
    task.resume(Resume::run, stop->kind == Stop::signal ? stop->number : 0);
  }
  child.check_exec();
  throw killed_before_start(shell_status(root_status_.value_or(0)));
}

void Tracer::seize_threads(Pid pid, const std::function<bool(Task&)>& spare) {
  std::shared_ptr<Memory> memory;
  // A thread that we have yet to seize can create others, so list them until a pass finds no new one.
  for (bool found = true; found;) {
    found = false;
    for (const int number : list_proc_folder(main_thread(pid), "task")) {
      const Tid tid{number};
      if (tasks_.contains(tid)) continue;
      if (::ptrace(PTRACE_SEIZE, raw(tid), 0, follow_options) != 0) {
        const int error = errno;
        // One that a seized thread has made is ours already, and that thread will announce it.
        if (error == ESRCH || has_ended(tid) || is_our_tracee(tid)) continue;
        throw cannot_trace(pid, error, false);
      }
      if (!memory) memory = std::make_shared<Memory>(tid);
      Task& task = add(pid, tid, memory);
      if (!spare || !spare(task)) task.interrupt();
      found = true;
    }
  }
  if (tasks_.empty()) throw cannot_trace(pid, ESRCH, false);
}

std::vector<Task*> Tracer::attach(Pid pid, const std::function<bool(Task&)>& spare) {
  root_ = pid;
  seize_threads(pid, spare);
  // Handling one stop can add a task, or wake one that was spared.
  for (bool settled = false; !std::exchange(settled, true);) {
    for (Task* task : tasks()) {
      if (task->dead_ || task->stopped() || !task->interrupt_wanted_) continue;
      settled = false;
      const auto stop = wait_for(*task);
      if (stop ? stop->kind == Stop::interrupted : task->dead_) continue;
      if (!stop || stop->kind == Stop::exiting) {
        detach(*task);
        continue;
      }
      task->interrupt();
      task->resume(Resume::run, stop->kind == Stop::signal ? stop->number : 0);
    }
  }
  // Stops that were queued meanwhile are not news: the caller sees which tasks are stopped.
  std::erase_if(ready_, [](const Stop& stop) { return stop.kind == Stop::interrupted || stop.kind == Stop::gone; });
  while (!ready_.empty()) {
    const Stop stop = ready_.front();
    ready_.pop_front();
    if (stop.kind == Stop::signal) ::tgkill(raw(stop.task->pid()), raw(stop.task->tid()), stop.number);
  }
  return tasks();
}

void Tracer::detach(Task& task, int signal) {
  task.flush_registers();
  task.request(PTRACE_DETACH, 0, reinterpret_cast<void*>(static_cast<intptr_t>(signal)));
  std::erase_if(ready_, [&](const Stop& stop) { return stop.task == &task; });
  task.dead_ = true;
  if (tasks_.contains(task.tid())) dead_.push_back(forget(task.tid()));
}

std::unique_ptr<Task> Tracer::forget(Tid tid) {
  std::unique_ptr<Task> task = std::move(tasks_.extract(tid).mapped());
  cancel_alarm(*task);
  exiting_.erase({task->pid(), tid});
  return task;
}

void Tracer::interrupt_at(Task& task, uint64_t time) {
  if (task.dead_ || (task.alarm_ && *task.alarm_ <= time)) return;
  cancel_alarm(task);
  task.alarm_ = time;
  alarms_.emplace(time, &task);
}

void Tracer::cancel_alarm(Task& task) {
  if (const auto time = std::exchange(task.alarm_, std::nullopt)) alarms_.erase({*time, &task});
}

std::optional<uint64_t> Tracer::meet_deadlines() {
  while (!alarms_.empty() && alarms_.begin()->first <= monotonic_now()) {
    Task& task = *alarms_.begin()->second;
    cancel_alarm(task);
    task.interrupt();
  }
  std::optional<uint64_t> next;
  if (orphans_) {
    orphans_->enforce([&] {
      std::set<Pid> pids;
      for (const auto& [tid, task] : tasks_) pids.insert(task->pid());
      return std::vector(pids.begin(), pids.end());
    });
    next = orphans_->deadline();
  }
  if (wakeup_) next = std::min(next.value_or(UINT64_MAX), *wakeup_);
  return alarms_.empty() ? next : std::min(next.value_or(UINT64_MAX), alarms_.begin()->first);
}

std::vector<Task*> Tracer::tasks() const {
  std::vector<Task*> all;
  all.reserve(tasks_.size());
  for (const auto& [tid, task] : tasks_) all.push_back(task.get());
  return all;
}

std::optional<Stop> Tracer::wait() {
  if (ready_.empty()) dead_.clear();
  while (ready_.empty()) {
    if (tasks_.empty()) return std::nullopt;
    if (pump()) continue;
    // The caller may never wait again without a stop to act on, so a request to end the orphans is met now.
    meet_deadlines();
    return Stop{};
  }
  const Stop stop = ready_.front();
  ready_.pop_front();
  return stop;
}

std::optional<Stop> Tracer::poll() {
  while (ready_.empty()) {
    if (tasks_.empty() || !pump(WNOHANG)) return std::nullopt;
  }
  return wait();
}

std::optional<Stop> Tracer::wait_for(Task& task) {
  waiter_.expect(task.tid());
  for (ptrdiff_t searched = 0;;) {
    const auto found = std::ranges::find(ready_.begin() + searched, ready_.end(), &task, &Stop::task);
    searched = std::ssize(ready_);
    if (found != ready_.end() && found->kind != Stop::gone) {
      const Stop stop = *found;
      ready_.erase(found);
      return stop;
    }
    if (task.dead_) return std::nullopt;
    if (!is_held_up(task)) {
      pump();
    } else if (!pump(WNOHANG)) {
      if (has_ended(task.tid())) return std::nullopt;
      ::sched_yield();
    }
  }
}

// The death of a leader is reported after those of its threads, so not while one of them is kept at its last stop.
bool Tracer::is_held_up(const Task& task) const {
  if (task.tid() != main_thread(task.pid())) return false;
  for (auto at = exiting_.lower_bound({task.pid(), Tid{}}); at != exiting_.end() && at->first == task.pid(); ++at) {
    if (tasks_.at(at->second)->stopped_) return true;
  }
  return false;
}

bool Tracer::pump(int options) {
  std::optional<Waiter::Report> report;
  while (!report) {
    const std::optional<uint64_t> deadline = meet_deadlines();
    report = options == WNOHANG ? waiter_.poll(tasks_.size()) : waiter_.wait(tasks_.size(), deadline);
    if (!report && (options == WNOHANG || !deadline || monotonic_now() < *deadline)) return false;
    if (!report && wakeup_ && *wakeup_ <= monotonic_now()) return false;
  }
  const auto [tid, status] = *report;
  if (const auto known = tasks_.find(tid); known != tasks_.end()) {
    interpret(*known->second, status);
  } else {
    early_[tid] = status;
    // A thread that is killed at birth is never announced, and would hold up its group's exit.
    if (status >> 16 == PTRACE_EVENT_EXIT) let_die(raw(tid));
  }
  return true;
}

void Tracer::interpret(Task& task, int status) {
  if (!WIFSTOPPED(status)) return retire(task.tid(), status);
  cancel_alarm(task);
  // A kill can pull a task out of one stop and into its last.
  if (task.stopped_) task.cached_ = Task::Cached::no;
  task.stopped_ = true;
  const int signal = WSTOPSIG(status);
  if (const int event = status >> 16; event != 0) {
    interpret_event(task, event, signal);
  } else if (signal == (SIGTRAP | 0x80)) {
    ready_.push_back({Stop::syscall, &task});
  } else if (task.fetch_signal_info()) {
    ready_.push_back({Stop::signal, &task, signal});
  }
}

void Tracer::interpret_event(Task& task, int event, int signal) {
  if (event == PTRACE_EVENT_STOP) {
    task.group_stop_ = signal != SIGTRAP ? signal : 0;
    const bool wanted = std::exchange(task.interrupt_wanted_, false);
    // A task that is to run on regardless must do so in the way that its owner asks, which may be to one system call.
    if (task.group_stop_ != 0 && !wanted && !task.overrides_group_stop_) {
      task.resume();
    } else {
      ready_.push_back({Stop::interrupted, &task});
    }
    return;
  }
  if (event == PTRACE_EVENT_EXEC) return report_exec(task);
  if (event == PTRACE_EVENT_SECCOMP) return ready_.push_back({Stop::seccomp, &task});
  if (event != PTRACE_EVENT_EXIT) return report_spawn(task, event);

  unsigned long message = 0;
  task.request(PTRACE_GETEVENTMSG, 0, &message);
  task.group_stop_ = 0;
  exiting_.emplace(task.pid(), task.tid());
  task.name();
  ready_.push_back({Stop::exiting, &task, static_cast<int>(message)});
}

void Tracer::report_spawn(Task& parent, int event) {
  unsigned long message = 0;
  if (!parent.request(PTRACE_GETEVENTMSG, 0, &message)) return;
  const Tid tid{static_cast<int>(message)};
  const uint64_t flags = clone_flags(parent).value_or(event == PTRACE_EVENT_VFORK ? CLONE_VM : 0);

  int status = 0;
  if (const auto early = early_.extract(tid); early && WIFSTOPPED(early.mapped())) {
    status = early.mapped();
  } else if (retry_interrupted([&] { return ::waitpid(raw(tid), &status, __WALL); }) < 0) {
    status = 0;
  }
  if (!WIFSTOPPED(status) || status >> 16 == PTRACE_EVENT_EXIT) {
    // It was killed before its first instruction, so there is nothing to follow.
    let_die(raw(tid));
    return ready_.push_back({Stop::interrupted, &parent});
  }
  Task& child = add((flags & CLONE_THREAD) != 0 ? parent.pid() : Pid{raw(tid)}, tid, parent.memory_);
  if ((flags & CLONE_VM) == 0) child.memory_ = std::make_shared<Memory>(tid);
  child.stopped_ = true;
  child.name_ = parent.name_;
  ready_.push_back({.kind = Stop::spawned, .task = &parent, .child = &child, .vfork = event == PTRACE_EVENT_VFORK});
}

void Tracer::report_exec(Task& leader) {
  const Tid tid = leader.tid();
  unsigned long former = raw(tid);
  leader.request(PTRACE_GETEVENTMSG, 0, &former);
  // A thread that execs takes over its leader's id, and the kernel never reports that leader's death.
  if (auto caller = former == static_cast<unsigned>(raw(tid)) ? decltype(tasks_)::node_type()
                                                              : tasks_.extract(Tid{static_cast<int>(former)})) {
    const std::optional<int> status = root_status_;
    const std::optional<OrphanWatch> orphans = orphans_;
    retire(tid, 0);
    root_status_ = status;
    orphans_ = orphans;
    caller.key() = caller.mapped()->tid_ = tid;
    tasks_.insert(std::move(caller));
  }
  Task& task = *tasks_.at(tid);
  task.stopped_ = true;
  task.memory_ = std::make_shared<Memory>(tid);
  task.name();
  ready_.push_back({Stop::exec, &task});
}

void Tracer::retire(Tid tid, int status) {
  Task& task = *dead_.emplace_back(forget(tid));
  task.dead_ = true;
  task.stopped_ = false;
  // In a long run, another process can come to have the same id.
  if (tid == main_thread(root_) && !root_status_) {
    root_status_ = status;
    if (launched_) orphans_.emplace(orphan_policy_);
  }
  ready_.push_back({Stop::gone, &task, status});
}

}  // namespace tally::process
