#include <doctest/doctest.h>
#include <linux/futex.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "replay/schedule/futexes.h"
#include "replay/schedule/run_queue.h"

namespace tally::replay {
namespace {

using Order = std::vector<size_t>;

Order round_of(RunQueue& queue, uint64_t now = 0) {
  queue.start_round();
  Order order;
  while (const std::optional<size_t> thread = queue.next(now)) order.push_back(*thread);
  return order;
}

RunQueue queue_of(size_t threads) {
  RunQueue queue;
  for (size_t thread = 0; thread < threads; ++thread) queue.set_running(thread);
  return queue;
}

TEST_CASE("threads come in order, and a suspended one only when it is woken or due") {
  RunQueue queue = queue_of(4);
  queue.suspend(1, std::nullopt);
  queue.suspend(2, 100);
  CHECK(round_of(queue, 99) == Order{0, 3});
  CHECK(queue.next_deadline() == 100);
  CHECK(round_of(queue, 100) == Order{0, 2, 3});
  queue.wake(1);
  queue.remove(0);
  CHECK(round_of(queue) == Order{1, 2, 3});
}

TEST_CASE("a thread has a rival only if another could come to want a turn") {
  RunQueue queue = queue_of(2);
  CHECK(queue.has_rival(0));
  queue.suspend(1, 5);
  CHECK(queue.has_rival(0));
  queue.suspend(1, std::nullopt);
  CHECK_FALSE(queue.has_rival(0));
}

TEST_CASE("a round ends even if each thread makes another") {
  RunQueue queue = queue_of(1);
  queue.start_round();
  size_t turns = 0;
  for (; turns < 1000 && queue.next(0); ++turns) queue.set_running(turns + 1);
  CHECK(turns == few_threads + 1);
}

// Thread 0 works for some rounds while the others fail their calls. Returns how often each came, up to idleness.
std::vector<size_t> tries_until_idle(RunQueue& queue, size_t threads, size_t busy_rounds) {
  std::vector<size_t> tries(threads);
  for (queue.set_running(0); queue.start_round();) {
    while (const std::optional<size_t> thread = queue.next(0)) {
      ++tries[*thread];
      if (*thread != 0) {
        queue.retry_later(*thread, std::nullopt, *thread);
      } else if (tries[0] < busy_rounds) {
        queue.note_change();
      } else {
        queue.suspend(0, std::nullopt);
      }
    }
  }
  return tries;
}

TEST_CASE("many waiting threads cost a few tries each, and all are tried before the queue is idle") {
  constexpr size_t threads = 1000;
  RunQueue queue = queue_of(threads);
  const std::vector<size_t> tries = tries_until_idle(queue, threads, threads);
  // Trying each in every round would take a million.
  CHECK(std::accumulate(tries.begin(), tries.end(), size_t{0}) < 10 * threads);
  CHECK(std::ranges::min(tries_until_idle(queue, threads, 1)) == 1);

  queue.wake_one_on(777);
  CHECK(std::ranges::count(round_of(queue), 777) == 1);
}

TEST_CASE("futexes wake in the order of waiting, by their bits, and after a requeue") {
  process::Task task(Pid{::getpid()}, Tid{::gettid()}, std::make_shared<process::Memory>(Tid{::gettid()}));
  RunQueue queue = queue_of(4);
  Futexes futexes(queue);
  std::array<uint32_t, 2> words{};
  const auto perform = [&](size_t thread, uint64_t operation, size_t word, uint64_t value, uint64_t bits) {
    const auto place = [&](size_t index) { return reinterpret_cast<uint64_t>(&words.at(index)); };
    return futexes.perform(thread, task, 1, {SYS_futex, {place(word), operation, value, 9, place(1), bits}});
  };
  CHECK(perform(1, FUTEX_WAIT, 0, 5, 0).result == -EAGAIN);
  for (const size_t thread : {3, 1, 2}) {
    CHECK(perform(thread, FUTEX_WAIT_BITSET, 0, 0, thread).kind == Futexes::Outcome::waits);
    queue.suspend(thread, std::nullopt);
  }
  CHECK(perform(0, FUTEX_WAKE_BITSET, 0, 1, 2).result == 1);
  CHECK(round_of(queue) == Order{0, 3});
  CHECK(perform(0, FUTEX_REQUEUE, 0, 0, 0).result == 2);
  CHECK(perform(0, FUTEX_WAKE, 0, 9, 0).result == 0);
  CHECK(perform(0, FUTEX_WAKE, 1, 1, 0).result == 1);
  CHECK(round_of(queue) == Order{0, 1, 3});

  words[0] = 1;
  futexes.after_deaths();
  CHECK(round_of(queue) == Order{0, 1, 2, 3});
}

}  // namespace
}  // namespace tally::replay
