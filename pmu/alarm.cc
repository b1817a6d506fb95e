#include "pmu/alarm.h"

#include <algorithm>
#include <csignal>

#include "core/clock.h"

namespace tally::pmu {

Alarm::Alarm(uint64_t time, std::function<std::optional<uint64_t>()> ring)
    : ring_(std::move(ring)), thread_(&Alarm::run, this, time) {}

void Alarm::run(uint64_t time) {
  constexpr uint64_t longest_wait = 3'600'000'000'000;  // keeps far times from overflowing a duration
  sigset_t all;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
  try {
    for (std::optional<uint64_t> next = time; next;) {
      std::unique_lock lock(mutex_);
      const std::chrono::nanoseconds wait(std::min(*next - std::min(*next, monotonic_now()), longest_wait));
      if (changed_.wait_for(lock, wait, [&] { return cancelled_; })) return;
      lock.unlock();
      if (monotonic_now() >= *next) next = ring_();
    }
  } catch (...) {
    failure_ = std::current_exception();
  }
}

void Alarm::join() {
  {
    const std::scoped_lock lock(mutex_);
    cancelled_ = true;
  }
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
}

void Alarm::cancel() {
  join();
  if (failure_) std::rethrow_exception(failure_);
}

}  // namespace tally::pmu
