#include "replay/schedule/thread_table.h"

namespace tally::replay {

void ScheduledThread::set_clock_deadline(std::optional<uint64_t> value) {
  if (value || has_clock_deadline) guest->supervisor().set_deadline(*guest, clock, value);
  has_clock_deadline = value.has_value();
}

void ScheduledThread::mute_timers() {
  if (fast_timers == 0 || fault != 0) return;
  const uint64_t blocked = task().blocked_signals();
  muted = fast_timers & ~blocked;
  task().set_blocked_signals(blocked | muted);
}

void ScheduledThread::unmute_timers(const std::optional<ThreadEvent>& event) {
  if (!event || guest == nullptr) return;
  if (muted != 0) task().set_blocked_signals(task().blocked_signals() & ~std::exchange(muted, 0));
  if (event->kind != ThreadEvent::signal) fast_timers = 0;
}

ScheduledThread& ThreadTable::add(GuestThread& guest) {
  const size_t number = guest.number();
  const Pid pid = guest.task().pid();
  // The scheduler holds the threads of a stopped process, and must be able to take them through the kernel meanwhile.
  guest.task().override_group_stop();
  owned_[number] = std::make_unique<ScheduledThread>(ScheduledThread{number, pid, &guest, clock_});
  return *(all_[number] = by_process_[pid][number] = owned_[number].get());
}

void ThreadTable::remove(ScheduledThread& thread) {
  thread.guest = nullptr;
  all_.erase(thread.number);
  Threads& siblings = by_process_.at(thread.pid);
  siblings.erase(thread.number);
  if (siblings.empty()) by_process_.erase(thread.pid);
  removed_.push_back(std::move(owned_.extract(thread.number).mapped()));
}

ScheduledThread* ThreadTable::find(size_t number) const {
  const auto found = all_.find(number);
  return found == all_.end() ? nullptr : found->second;
}

const ThreadTable::Threads& ThreadTable::of_process(Pid pid) const {
  static const Threads none;
  const auto found = by_process_.find(pid);
  return found == by_process_.end() ? none : found->second;
}

ScheduledThread* ThreadTable::find_in_process(Pid pid, Tid tid) const {
  for (const auto& [number, thread] : of_process(pid)) {
    if (thread->task().tid() == tid) return thread;
  }
  return nullptr;
}

}  // namespace tally::replay
