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

void ThreadEvents::add(GuestThread& thread) {
  queues_[thread.number()] = {&thread, thread.task().pid()};
  processes_[thread.task().pid()].insert(thread.number());
}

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

  if (event->kind == ThreadEvent::exiting) {
    queue.exiting = true;
    const bool was_expected = !dying_.insert(thread.number()).second;
    if (WIFSIGNALED(event->status) && !was_expected) expect_exit(queue.pid);
    on_exiting(thread, event->status);
    supervisor_.resume(thread);
  } else if (event->kind == ThreadEvent::gone) {
    on_gone(thread.number(), event->status);
  } else {
    queue.events.push_back(std::move(*event));
  }
  return true;
}

void ThreadEvents::on_gone(size_t number, int status) {
  const Pid pid = queues_.extract(number).mapped().pid;
  dying_.erase(number);
  std::set<size_t>& threads = processes_.at(pid);
  threads.erase(number);
  if (!threads.empty()) return;
  processes_.erase(pid);
  on_process_gone(pid, status);
}

void ThreadEvents::expect_exit(Pid pid) {
  if (const auto found = processes_.find(pid); found != processes_.end()) {
    dying_.insert(found->second.begin(), found->second.end());
  }
}

// A main thread that has ended stays a zombie until the others have ended too.
bool ThreadEvents::is_outlived_by_threads(size_t number) const {
  const Queue& queue = queues_.at(number);
  return queue.exiting && queue.thread->task().tid() == main_thread(queue.pid) &&
         std::ranges::any_of(processes_.at(queue.pid), [&](size_t other) { return !dying_.contains(other); });
}

void ThreadEvents::reap() {
  while (!std::ranges::all_of(dying_, [&](size_t number) { return is_outlived_by_threads(number); })) collect();
  for (const size_t number : dying_) await_zombie(main_thread(queues_.at(number).pid));
}

}  // namespace tally::replay
