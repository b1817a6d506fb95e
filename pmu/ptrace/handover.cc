#include "pmu/ptrace/handover.h"

#include <algorithm>

#include "core/clock.h"
#include "core/log.h"

namespace tally::pmu::ptrace {

bool Handover::has_obstacle() {
  for (auto& [task, thread] : threads_) {
    const std::optional<std::string> obstacle = thread.ended ? std::nullopt : successor_.obstacle(*task);
    if (!obstacle) continue;
    explain("the program cannot be moved into the translate engine, since it {}", *obstacle);
    if (deadline_) deadline_ = 0;
    return true;
  }
  return false;
}

bool Handover::ask(bool urgent) {
  constexpr unsigned most_failures = 3;
  // In nanoseconds.
  constexpr uint64_t patience = 1'000'000'000, urgent_patience = 30 * patience;
  if (!deadline_ && ((failures_ >= most_failures && !urgent) || has_obstacle())) return false;
  is_urgent_ |= urgent;
  const bool is_new = !deadline_;
  if (is_new || urgent) deadline_ = monotonic_now() + (urgent ? urgent_patience : patience);
  for (auto& [task, thread] : threads_) {
    if (is_new && !task->stopped() && wants_stopped(thread)) task->interrupt();
  }
  return true;
}

// The parent of a vfork child stops only once that has run on to its exec.
bool Handover::wants_stopped(const TracedThread& thread) const {
  return deadline_ && !thread.ended && !thread.is_vfork_child && thread.traced.group_stop() == 0;
}

bool Handover::gather(TracedThread& thread) {
  if (!wants_stopped(thread)) return false;
  if (!thread.runs_on_to_own_signal()) gathered_.insert(&thread);
  return true;
}

std::set<TracedThread*> Handover::give_up() {
  if (is_urgent_) {
    throw Error("the program could not be moved into the translate engine, which it needs for what is to be watched",
                "give --engine translate");
  }
  explain("the program stays with the ptrace engine for now");
  deadline_.reset();
  ++failures_;
  return std::exchange(gathered_, {});
}

void Handover::complete() {
  explain("moving the program into the translate engine");
  std::vector<RunningThread> running;
  for (TracedThread* thread : gathered_) {
    thread->stand_clear();
    running.push_back({&thread->traced, thread->resumption, thread->wait, thread->space->reasons.socket_timeouts});
  }
  for (TracedThread* thread : gathered_) {
    if (thread != *thread->space->threads.begin()) continue;
    Breakpoints& breakpoints = thread->space->breakpoints;
    breakpoints.remove_all(thread->traced);
    if (breakpoints.has_slots()) breakpoints.unmap_slots(successor_.tracer(), thread->traced);
  }
  std::ranges::sort(running, {}, [](const RunningThread& thread) { return thread.task->tid(); });
  successor_.take_over(running);
}

}  // namespace tally::pmu::ptrace
