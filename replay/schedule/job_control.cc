#include "replay/schedule/job_control.h"

#include <sys/ptrace.h>

#include <algorithm>

#include "core/signals.h"
#include "replay/guest/signals.h"

namespace tally::replay {
namespace {

bool has_pending(const ScheduledThread& thread, int signal) {
  return (SignalState::of(thread.task().tid()).pending & signal_bit(signal)) != 0;
}

}  // namespace

void JobControl::launched(Pid pid) {
  launched_ = pid;
  suspension_.emplace();
}

void JobControl::forget(Pid pid) {
  stopped_.erase(pid);
  if (pid == launched_) suspension_.reset();
}

void JobControl::follow_launched(bool is_idle) {
  const auto found = stopped_.find(launched_);
  if (suspension_) suspension_->follow(found == stopped_.end() ? 0 : found->second, is_idle);
}

void JobControl::deliver_stop(ScheduledThread& thread, int signal) {
  thread.guest->supervisor().resume(*thread.guest, signal);
  std::optional<ThreadEvent> event = events_.next(thread.number);
  while (event && event->kind == ThreadEvent::wakeup) event = events_.next(thread.number);
  // The trap that follows names SIGTRAP if nothing has stopped: in an orphaned group, or if SIGCONT has come since.
  siginfo_t trap{};
  if (!event || ::ptrace(PTRACE_GETSIGINFO, raw(thread.task().tid()), nullptr, &trap) != 0) return;
  if (trap.si_signo != SIGTRAP) stop(thread, signal);
}

void JobControl::stop(const ScheduledThread& first, int signal) {
  stopped_[first.pid] = signal;
  for (const auto& [number, thread] : threads_.of_process(first.pid)) {
    // The kernel drops one that is pending. Sending it on later would end the stop.
    std::erase_if(thread->held, [](const siginfo_t& info) { return info.si_signo == SIGCONT; });
    thread->owes_stop = thread != &first;
    wake(*thread);
  }
}

void JobControl::resume(Pid pid) {
  if (stopped_.erase(pid) == 0) return;
  follow_launched(false);
  for (const auto& [number, thread] : threads_.of_process(pid)) {
    thread->owes_stop = false;
    thread->may_have_signal = true;
    wake(*thread);
  }
}

// A traced process keeps even a SIGCONT that it ignores, until a thread takes it.
bool JobControl::notice_continued() {
  const auto is_continued = [](const auto& entry) { return has_pending(*entry.second, SIGCONT); };
  bool found = false;
  for (const auto& [pid, signal] : std::map(stopped_)) {
    if (std::ranges::none_of(threads_.of_process(pid), is_continued)) continue;
    resume(pid);
    found = true;
  }
  return found;
}

// Only its child can end the wait of a thread that is in vfork.
void JobControl::wake(const ScheduledThread& thread) {
  if (thread.state != ScheduledThread::State::vforking) queue_.wake(thread.number);
}

}  // namespace tally::replay
