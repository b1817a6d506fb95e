#include "replay/guest/thread_events.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "core/error.h"
#include "core/process/status.h"

namespace tally::replay {
namespace {

// The kernel tells nobody when a main thread ends before the others.
void await_zombie(Tid tid) {
  constexpr unsigned microseconds = 100;
  while (!process::has_ended(tid)) ::usleep(microseconds);
}

}  // namespace

void ThreadEvents::add(GuestThread& thread) { queues_[thread.number()] = {&thread, thread.task().pid()}; }

GuestThread* ThreadEvents::find(size_t number) const {
  const auto found = queues_.find(number);
  return found == queues_.end() || found->second.exiting ? nullptr : found->second.thread;
}

bool ThreadEvents::has_event(size_t number) const {
  return find(number) == nullptr || !queues_.at(number).events.empty();
}

std::optional<ThreadEvent> ThreadEvents::next(size_t number) {
  while (!has_event(number)) {
    if (!collect()) return ThreadEvent{};
  }
  if (find(number) == nullptr) {
    reap();
    return std::nullopt;
  }
  std::deque<ThreadEvent>& events = queues_.at(number).events;
  ThreadEvent event = std::move(events.front());
  events.pop_front();
  return event;
}

bool ThreadEvents::collect() {
  std::optional<ThreadEvent> event = supervisor_.wait();
  if (!event) throw Error("the program's threads have gone unnoticed", "report this with 'tally bug-report'");
  if (event->kind == ThreadEvent::wakeup) return false;
  GuestThread& thread = *event->thread;
  if (event->kind == ThreadEvent::spawned) add(*event->child);
  Queue& queue = queues_.at(thread.number());
  const Pid pid = queue.pid;

  if (event->kind == ThreadEvent::exiting) {
    queue.dying = queue.exiting = true;
    if (WIFSIGNALED(event->status)) expect_exit(pid);
    on_exiting(thread, event->status);
    supervisor_.resume(thread);
  } else if (event->kind == ThreadEvent::gone) {
    queues_.erase(thread.number());
    if (std::ranges::none_of(queues_, [&](const auto& other) { return other.second.pid == pid; })) {
      on_process_gone(pid, event->status);
    }
  } else {
    queue.events.push_back(std::move(*event));
  }
  return true;
}

void ThreadEvents::expect_exit(Pid pid) {
  for (auto& [number, queue] : queues_) queue.dying |= queue.pid == pid;
}

bool ThreadEvents::outlived_by_threads(const Queue& queue) const {
  return queue.exiting && queue.thread->task().tid() == main_thread(queue.pid) &&
         std::ranges::any_of(queues_,
                             [&](const auto& other) { return other.second.pid == queue.pid && !other.second.dying; });
}

void ThreadEvents::reap() {
  const auto will_go = [&](const auto& entry) { return entry.second.dying && !outlived_by_threads(entry.second); };
  while (std::ranges::any_of(queues_, will_go)) collect();
  for (const auto& [number, queue] : queues_) {
    if (queue.exiting) await_zombie(main_thread(queue.pid));
  }
}

}  // namespace tally::replay
