#pragma once

#include <list>

#include "core/process/task.h"
#include "replay/syscalls/call.h"

namespace tally::replay {

// futex(2) for threads that never sleep in the kernel. Waiters are woken in the order in which they came.
class Futexes {
 public:
  struct Outcome {
    enum Kind : uint8_t { finished, waits, for_kernel } kind = finished;
    int64_t result = 0;
  };

  // `thread` is any name for the caller, and `id` its thread id as the program knows it.
  Outcome perform(size_t thread, process::Task& task, uint32_t id, const Call& call);
  bool is_waiting(size_t thread) const;
  void cancel(size_t thread);
  // Wakes those whose word has changed: the kernel's own wake-ups, and those of outsiders, do not come through here.
  // Returns whether there were any.
  bool wake_changed(bool only_shared);

  // Whether a woken call has yet to take its lock, and so must be performed again.
  static bool takes_lock(const Call& call);
  // Whether its fourth argument is a timeout.
  static bool can_wait(const Call& call);

 private:
  struct Key {
    uint64_t object = 0;  // an address space, or the inode of shared memory
    uint64_t offset = 0;
    bool shared = false;
    bool operator==(const Key&) const = default;
  };
  struct Waiter {
    size_t thread;
    Key key;
    uint32_t bits;
    const process::Memory* memory;
    Address word;
    uint32_t value;
  };

  static Key key_of(process::Task& task, const Call& call, size_t argument);
  int wake(const Key& key, int most, uint32_t bits);
  int requeue(process::Task& task, const Call& call);
  int64_t wake_with_operation(process::Task& task, const Call& call);
  Outcome lock(Waiter waiter, uint32_t id, bool only_try);

  std::list<Waiter> waiters_;
};

}  // namespace tally::replay
