#include "replay/replayer/thread_control.h"

#include <sched.h>

#include "core/error.h"
#include "core/process/stop_request.h"
#include "core/process/syscall_result.h"
#include "replay/replayer/image.h"

namespace tally::replay {

uint64_t replay_clone_flags(bool shares_memory, bool is_thread) {
  const uint64_t sharing = shares_memory ? CLONE_VM | CLONE_FILES : 0;
  return sharing | (is_thread ? CLONE_THREAD | CLONE_SIGHAND : CLONE_PARENT | SIGCHLD);
}

GuestThread& ThreadControl::first_thread() {
  const std::optional<ThreadEvent> first = supervisor_.wait();
  if (!first || first->kind != ThreadEvent::exec) throw Error("the replay was killed before it started");
  events_.add(*first->thread);
  return *first->thread;
}

ThreadEvent ThreadControl::resume(ReplayThread& replayed) {
  const size_t number = replayed.thread->number();
  supervisor_.resume(*replayed.thread);
  for (;;) {
    if (process::stop_requested()) throw Error("the replay was interrupted").with_exit_status(128 + SIGINT);
    std::optional<ThreadEvent> stop = events_.next(number);
    if (!stop) throw Error("a replayed process was killed from outside", "check that there is enough memory");
    if (stop->kind != ThreadEvent::wakeup) return std::move(*stop);
    if (!replayed.in_call) Supervisor::interrupt(*replayed.thread);
  }
}

void ThreadControl::read_clocks(ReplayThread& replayed) {
  const pmu::SoftwareCounts counts = clocks_.read(*replayed.thread);
  replayed.ticks = replayed.earlier_ticks + counts[events::Portable::ticks];
  replayed.instructions = replayed.earlier_instructions + counts[events::Portable::instructions];
}

void ThreadControl::rebase_clocks(ReplayThread& replayed) {
  const pmu::SoftwareCounts inherited = clocks_.read(*replayed.thread);
  replayed.earlier_ticks = replayed.ticks - inherited[events::Portable::ticks];
  replayed.earlier_instructions = replayed.instructions - inherited[events::Portable::instructions];
  replayed.has_deadline = false;
}

void ThreadControl::set_deadlines(ReplayThread& replayed, std::optional<uint64_t> instructions,
                                  std::optional<uint64_t> ticks) {
  if (!std::exchange(replayed.has_deadline, instructions || ticks) && !replayed.has_deadline) return;
  if (instructions) *instructions -= replayed.earlier_instructions;
  if (ticks) *ticks -= replayed.earlier_ticks;
  supervisor_.set_deadline(*replayed.thread, clocks_.instructions, instructions);
  if (clocks_.has_tick_deadlines) supervisor_.set_deadline(*replayed.thread, clocks_.ticks, ticks);
}

void ThreadControl::leave_call(ReplayThread& replayed) {
  if (!std::exchange(replayed.in_call, false)) return;
  supervisor_.undo_syscall(*replayed.thread);
  --replayed.instructions;
}

void ThreadControl::enter_call(ReplayThread& replayed) {
  while (resume(replayed).kind != ThreadEvent::syscall_entry) continue;
  replayed.in_call = true;
  ++replayed.instructions;
}

uint64_t ThreadControl::make_call(ReplayThread& replayed, const Call& call) {
  if (!std::exchange(replayed.at_entry, false)) {
    return check_rebuilt(
        supervisor_.call(*replayed.thread, call.number, {call[0], call[1], call[2], call[3], call[4], call[5]}), call);
  }
  call.store(replayed.task().change_registers());
  resume(replayed);
  return check_rebuilt(static_cast<int64_t>(replayed.task().registers().result()), call);
}

void ThreadControl::skip_call(ReplayThread& replayed) {
  if (std::exchange(replayed.in_call, false) && replayed.at_entry) supervisor_.skip_syscall(*replayed.thread, 0);
}

GuestThread& ThreadControl::spawn(ReplayThread& parent, const Call& call) {
  const process::Registers entry = parent.task().registers();
  for (;;) {
    call.store(parent.task().change_registers());
    GuestThread* const child = resume(parent).child;
    if (child != nullptr) resume(parent);
    const uint64_t result = parent.task().registers().result();
    parent.task().change_registers() = entry;
    leave_call(parent);
    if (child != nullptr) return *child;
    // Any signal makes the kernel give up, even one that is then discarded.
    if (!process::awaits_restart(result)) check_rebuilt(static_cast<int64_t>(result), call);
    enter_call(parent);
  }
}

void ThreadControl::exec_stub(ReplayThread& replayed) {
  const Call call = stub_exec(replayed.task().memory());
  call.store(replayed.task().change_registers());
  if (resume(replayed).kind != ThreadEvent::exec) {
    check_rebuilt(static_cast<int64_t>(replayed.task().registers().result()), call);
  }
  events_.reap();
}

void ThreadControl::exit(ReplayThread& replayed, bool whole_process) {
  if (whole_process) events_.expect_exit(replayed.task().pid());
  const size_t number = replayed.thread->number();
  supervisor_.resume(*replayed.thread);
  while (events_.next(number)) continue;
}

GuestThread& ThreadControl::clone(GuestThread& origin, uint64_t flags) {
  GuestThread* const copy = supervisor_.clone(origin, flags);
  if (copy == nullptr) throw Error("cannot copy a replayed process", "free some memory, or raise ulimit -u");
  events_.add(*copy);
  return *copy;
}

void ThreadControl::kill(GuestThread& thread) {
  const Pid pid = thread.task().pid();
  ::kill(raw(pid), SIGKILL);
  events_.expect_exit(pid);
  events_.reap();
}

}  // namespace tally::replay
