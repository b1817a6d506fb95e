#pragma once

#include <list>

#include "core/process/maps.h"
#include "core/process/task.h"
#include "replay/buffer/protocol.h"
#include "replay/schedule/run_queue.h"
#include "replay/syscalls/call.h"

namespace tally::replay {

// futex(2) for threads that never sleep in the kernel. Waiters are woken in the order in which they came.
class Futexes {
 public:
  struct Outcome {
    enum Kind : uint8_t { finished, waits, for_kernel } kind = finished;
    int64_t result = 0;
  };

  explicit Futexes(RunQueue& queue) : queue_(queue) {}

  // `thread` is the caller's number in the queue, and `id` its thread id as the program knows it.
  Outcome perform(size_t thread, process::Task& task, uint32_t id, const Call& call);
  bool is_waiting(size_t thread) const { return by_thread_.contains(thread); }
  // The private words on which threads wait, in any address space.
  const buffer::FutexSet& awaited() const { return awaited_; }
  void cancel(size_t thread);
  // Whether a woken call has yet to take its lock, and so must be performed again.
  static bool takes_lock(const Call& call);

  // The wake-ups of the kernel itself, and of processes outside, do not come through perform(). These functions find
  // them by the change to the word. The kernel will change this word when a thread that is exiting has died:
  void expect_change(const process::Memory& memory, Address word);
  void after_deaths();
  // Returns whether any thread was woken.
  bool notice_outside_changes();

  // To be called when an address space may have gained shared memory, or has ended.
  void forget_mappings() { shared_memory_.clear(); }

 private:
  struct Key {
    bool shared = false;
    uint64_t object = 0;  // an address space, or the inode of shared memory
    uint64_t offset = 0;
    auto operator<=>(const Key&) const = default;
  };
  struct Waiter {
    size_t thread;
    Key key;
    uint32_t bits;
    const process::Memory* memory;
    Address word;
    uint32_t value;
  };
  using Waiters = std::list<Waiter>;
  using Index = std::map<Key, Waiters>;

  static Key private_key(const process::Memory& memory, Address word);
  Key key_of(process::Task& task, const Call& call, size_t argument);
  void enqueue(const Waiter& waiter);
  void count_waiter(const Key& key, int change);
  int wake(const Key& key, int most, uint32_t bits);
  void wake_threads(std::span<const size_t> threads);
  bool wake_if_changed(Index::const_iterator first, Index::const_iterator last);
  int requeue(process::Task& task, const Call& call);
  int64_t wake_with_operation(process::Task& task, const Call& call);
  Outcome lock(Waiter waiter, uint32_t id, bool only_try);

  RunQueue& queue_;
  Index by_key_;
  std::map<size_t, Waiters::iterator> by_thread_;
  buffer::FutexSet awaited_{};
  std::array<int, buffer::FutexSet::buckets> waiters_by_bucket_{};
  std::vector<Key> expected_;
  std::map<const process::Memory*, std::vector<process::MapEntry>> shared_memory_;
};

}  // namespace tally::replay
