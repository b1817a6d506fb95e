#include "pmu/perf/off_cpu_clock.h"

namespace tally::pmu::perf {
namespace {

// How many samples may wait for a stack before they are written without one.
constexpr size_t unplaced_limit = 64;

}  // namespace

OffCpuClock::Watched& OffCpuClock::watched(Pid pid, Tid tid) {
  const auto [entry, added] = threads_.try_emplace(tid);
  if (added) {
    // First samples are spread evenly over a period, by the golden ratio, so that short-lived threads get their share.
    entry->second.pid = pid;
    entry->second.to_next_sample = (period_ / 2 + next_phase_) % period_ + 1;
    next_phase_ = (next_phase_ + static_cast<uint64_t>(static_cast<double>(period_) * 0.6180339887)) % period_;
  }
  return entry->second;
}

void OffCpuClock::found(Pid pid, Tid tid, uint64_t time) {
  Watched& thread = watched(pid, tid);
  peek(tid, thread);
  thread.blocked = thread.stack_is_current;
  if (thread.blocked) thread.away_since = time;
}

void OffCpuClock::sampled(const Origin& origin, const CapturedStack& stack) {
  if (ignores(origin)) return;
  Watched& thread = watched(origin.pid, origin.tid);
  thread.preemptions.stack = stack;
  thread.away_since.reset();
}

void OffCpuClock::leaving(const Origin& origin, const CapturedStack& stack) {
  if (ignores(origin)) return;
  watched(origin.pid, origin.tid).parting_stack = stack;
}

void OffCpuClock::switched(const Origin& origin, const SwitchRecord& record) {
  if (ignores(origin)) return;
  Watched& thread = watched(origin.pid, origin.tid);
  if (!record.out) {
    charge(origin.tid, thread, origin.time);
    thread.away_since.reset();
    return;
  }
  thread.away_since = origin.time;
  thread.blocked = !record.preempted;
  thread.peeked = false;
  thread.stack_is_current = thread.parting_stack.has_value();
  if (thread.parting_stack) {
    (thread.blocked ? thread.waits : thread.preemptions).stack = std::exchange(thread.parting_stack, std::nullopt);
  }
}

void OffCpuClock::forget(Tid tid, uint64_t time) {
  const auto entry = threads_.find(tid);
  if (entry == threads_.end()) return;
  charge(tid, entry->second, time);
  place(tid, entry->second, 0);
  threads_.erase(entry);
}

void OffCpuClock::advance(uint64_t time) {
  for (auto& [tid, thread] : threads_) {
    if (thread.away_since && thread.blocked && !thread.peeked) {
      const bool sample_is_due = time >= *thread.away_since + thread.to_next_sample;
      if (sample_is_due || !thread.stack_is_current) peek(tid, thread);
    }
    charge(tid, thread, time);
  }
}

void OffCpuClock::finish(uint64_t time) {
  while (!threads_.empty()) forget(threads_.begin()->first, time);
}

void OffCpuClock::peek(Tid tid, Watched& thread) {
  std::optional<CapturedStack> stack = peek_(tid);
  if (!stack) return;
  if (thread.stack_is_current && thread.waits.stack) {
    thread.waits.stack->deepen(std::move(*stack));
  } else {
    thread.waits.stack = std::move(stack);
  }
  thread.stack_is_current = thread.peeked = true;
}

void OffCpuClock::charge(Tid tid, Watched& thread, uint64_t time) {
  if (!thread.away_since || time <= *thread.away_since) return;
  uint64_t& now = *thread.away_since;
  total_ += time - now;
  for (; time - now >= thread.to_next_sample; thread.to_next_sample = period_) {
    now += thread.to_next_sample;
    (thread.blocked ? thread.waits : thread.preemptions).unplaced.push_back(now);
  }
  thread.to_next_sample -= time - now;
  now = time;
  place(tid, thread, unplaced_limit);
}

void OffCpuClock::place(Tid tid, Watched& thread, size_t patience) {
  const CapturedStack unknown;
  for (Absences* absences : {&thread.waits, &thread.preemptions}) {
    if (!absences->stack && absences->unplaced.size() <= patience) continue;
    const auto state = absences == &thread.waits ? trace::ThreadState::blocked : trace::ThreadState::running;
    for (const uint64_t time : absences->unplaced) {
      emit_(thread.pid, tid, time, state, absences->stack ? *absences->stack : unknown);
    }
    absences->unplaced.clear();
  }
}

}  // namespace tally::pmu::perf
