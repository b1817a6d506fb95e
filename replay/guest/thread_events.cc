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

void Roster::add(GuestThread& thread) { members_[thread.number()] = {&thread, thread.task().pid()}; }

GuestThread* Roster::find(size_t number) const {
  const auto found = members_.find(number);
  return found == members_.end() || found->second.exiting ? nullptr : found->second.thread;
}

bool Roster::has_event(size_t number) const { return find(number) == nullptr || !members_.at(number).events.empty(); }

std::optional<ThreadEvent> Roster::next(size_t number) {
  while (!has_event(number)) {
    if (!collect()) return ThreadEvent{};
  }
  if (find(number) == nullptr) {
    bury();
    return std::nullopt;
  }
  std::deque<ThreadEvent>& events = members_.at(number).events;
  ThreadEvent event = std::move(events.front());
  events.pop_front();
  return event;
}

bool Roster::collect() {
  std::optional<ThreadEvent> event = supervisor_.wait();
  if (!event) throw Error("the program's threads have gone unnoticed", "report this with 'tally bug-report'");
  if (event->kind == ThreadEvent::wakeup) return false;
  GuestThread& thread = *event->thread;
  if (event->kind == ThreadEvent::spawned) add(*event->child);
  Member& member = members_.at(thread.number());
  const Pid pid = member.pid;

  if (event->kind == ThreadEvent::exiting) {
    member.doomed = member.exiting = true;
    if (WIFSIGNALED(event->status)) doom(pid);
    on_exiting(thread, event->status);
    supervisor_.resume(thread);
  } else if (event->kind == ThreadEvent::gone) {
    members_.erase(thread.number());
    if (std::ranges::none_of(members_, [&](const auto& other) { return other.second.pid == pid; })) {
      on_process_gone(pid, event->status);
    }
  } else {
    member.events.push_back(std::move(*event));
  }
  return true;
}

void Roster::doom(Pid pid) {
  for (auto& [number, member] : members_) member.doomed |= member.pid == pid;
}

bool Roster::outlived_by_threads(const Member& member) const {
  return member.exiting && member.thread->task().tid() == main_thread(member.pid) &&
         std::ranges::any_of(members_,
                             [&](const auto& other) { return other.second.pid == member.pid && !other.second.doomed; });
}

void Roster::bury() {
  const auto will_go = [&](const auto& entry) { return entry.second.doomed && !outlived_by_threads(entry.second); };
  while (std::ranges::any_of(members_, will_go)) collect();
  for (const auto& [number, member] : members_) {
    if (member.exiting) await_zombie(main_thread(member.pid));
  }
}

}  // namespace tally::replay
