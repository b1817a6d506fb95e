#include "replay/schedule/run_queue.h"

#include <algorithm>
#include <utility>

namespace tally::replay {
namespace {

constexpr unsigned failures_before_parking = 2;
constexpr size_t unparked_per_busy_round = 2;

}  // namespace

void RunQueue::set_running(size_t thread) {
  wake(thread);
  end_wait(thread);
}

void RunQueue::wake(size_t thread) {
  activate(thread);
  newest_ = std::max(newest_, thread);
  changed_ = true;
}

void RunQueue::wake_one_on(uint64_t pipe) {
  changed_ = true;
  const auto found = tickets_by_pipe_.lower_bound({pipe, 0});
  if (pipe != 0 && found != tickets_by_pipe_.end() && found->first == pipe) activate(parked_.at(found->second));
}

void RunQueue::suspend(size_t thread, std::optional<uint64_t> deadline) {
  set_deadline(thread, waits_[thread], deadline);
  active_.erase(thread);
}

void RunQueue::retry_later(size_t thread, std::optional<uint64_t> deadline, uint64_t pipe) {
  activate(thread);
  Wait& wait = waits_[thread];
  set_deadline(thread, wait, deadline);
  if (wait.failures == 0) ++retrying_;
  if (wait.failures < failures_before_parking) ++wait.failures;
  if (wait.failures < failures_before_parking || retrying_ <= few_threads) return;
  active_.erase(thread);
  wait.pipe = pipe;
  wait.ticket = next_ticket_++;
  parked_[*wait.ticket] = thread;
  tickets_by_pipe_.emplace(pipe, *wait.ticket);
}

void RunQueue::remove(size_t thread) {
  set_running(thread);
  active_.erase(thread);
}

std::optional<size_t> RunQueue::next(uint64_t now) {
  while (!deadlines_.empty() && deadlines_.begin()->first <= now) {
    const size_t thread = deadlines_.begin()->second;
    set_deadline(thread, waits_.at(thread), std::nullopt);
    wake(thread);
  }
  const auto found = active_.lower_bound(next_in_round_);
  if (found == active_.end() || *found > last_in_round_) return std::nullopt;
  next_in_round_ = *found + 1;
  return *found;
}

bool RunQueue::start_round() {
  next_in_round_ = 0;
  // New threads join the round, but only so many, or a chain of forks would keep it from ever ending.
  last_in_round_ = newest_ + few_threads;
  const bool is_busy = std::exchange(changed_, false);
  if (is_busy) first_fresh_ticket_ = next_ticket_;
  size_t unparked = 0;
  for (; unparked < (is_busy ? unparked_per_busy_round : few_threads); ++unparked) {
    if (parked_.empty() || parked_.begin()->first >= first_fresh_ticket_) break;
    activate(parked_.begin()->second);
  }
  return is_busy || unparked != 0;
}

bool RunQueue::has_rival(size_t thread) const {
  return active_.size() > active_.count(thread) || !parked_.empty() || !deadlines_.empty();
}

std::optional<uint64_t> RunQueue::next_deadline() const {
  return deadlines_.empty() ? std::nullopt : std::optional(deadlines_.begin()->first);
}

void RunQueue::set_deadline(size_t thread, Wait& wait, std::optional<uint64_t> deadline) {
  if (wait.deadline) deadlines_.erase({*wait.deadline, thread});
  wait.deadline = deadline;
  if (deadline) deadlines_.emplace(*deadline, thread);
}

void RunQueue::activate(size_t thread) {
  active_.insert(thread);
  const auto found = waits_.find(thread);
  if (found == waits_.end() || !found->second.ticket) return;
  Wait& wait = found->second;
  parked_.erase(*wait.ticket);
  tickets_by_pipe_.erase({wait.pipe, *wait.ticket});
  wait.ticket.reset();
}

void RunQueue::end_wait(size_t thread) {
  auto entry = waits_.extract(thread);
  if (!entry) return;
  set_deadline(thread, entry.mapped(), std::nullopt);
  if (entry.mapped().failures != 0) --retrying_;
}

}  // namespace tally::replay
