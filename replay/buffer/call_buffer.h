#pragma once

#include <functional>
#include <optional>

#include "replay/buffer/call_rules.h"
#include "replay/buffer/handler_memory.h"
#include "replay/syscalls/call.h"

namespace tally::replay {

// Lets the one thread that runs make system calls without a stop, in a deterministic run or a recording.
//
// The handler keeps what it learns of descriptors. Another thread or a call that stops can make that untrue, so each
// of those starts a new generation, in which it knows nothing.
class CallBuffer {
 public:
  using GuestThread = pmu::translate::GuestThread;

  CallBuffer(buffer::Mode mode, pmu::translate::Supervisor& supervisor, BufferLimits limits = {});

  void program_loaded(GuestThread& thread);
  // For each call that has stopped. With `may_repeat`, the controller has no need to see further reads or writes on
  // its descriptor. `stream` is as in a RecordedEvent.
  void call_finished(GuestThread& thread, const Call& call, bool may_repeat, int stream = 0);

  // Just before the thread is resumed. Returns the state for the caller to complete, or null if every call is to stop.
  buffer::State* open(GuestThread& thread, uint64_t most_calls);

  // What has happened since.
  struct Batch {
    uint64_t calls = 0;
    buffer::Attempt attempt;  // at the call for which the thread has stopped
    std::string_view records;
    uint64_t random_words_used = 0;
  };
  void close(const std::function<void(const Batch&)>& take);

  // In the whole run.
  uint64_t calls() const { return calls_; }

 private:
  void forget_descriptors() { ++generation_; }
  void switch_to(const GuestThread& thread);
  void allow_transfers(GuestThread& thread, const Call& call, int stream);

  buffer::Mode mode_;
  buffer::Rules rules_{};
  std::array<buffer::FileIdentity, 3> our_streams_{};
  bool is_on_ = is_buffering_allowed();

  size_t thread_ = 0;  // for which the generation holds
  uint64_t generation_ = 1;
  std::optional<HandlerMemory> memory_;  // while it is open
  uint64_t calls_ = 0;
};

}  // namespace tally::replay
