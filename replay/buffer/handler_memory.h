// The supervisor's view of the handler in the program's process.
#pragma once

#include "pmu/translate/supervisor/supervisor.h"
#include "replay/buffer/protocol.h"

namespace tally::replay {

// False if TALLY_SYSCALL_BUFFER is `off`, which makes every call stop.
bool is_buffering_allowed();

// For a program that has just been loaded. A replay needs no rules.
void install_handler(pmu::translate::GuestThread& thread, const buffer::Rules* rules);

// One thread's state and records. They can still be read when it has died.
class HandlerMemory {
 public:
  static constexpr uint64_t capacity = 1 << 20;

  explicit HandlerMemory(pmu::translate::GuestThread& thread);

  buffer::State& state() const;
  std::span<uint8_t> records() const { return {state().records(), capacity}; }

  // The thread's next calls go to the handler, until it has finished this many.
  void open(buffer::Mode mode, uint64_t most_calls) const;
  // Returns how many it has finished.
  uint64_t close() const;

 private:
  std::shared_ptr<const pmu::translate::ThreadArea> area_;
};

}  // namespace tally::replay
