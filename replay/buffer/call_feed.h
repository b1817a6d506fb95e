#pragma once

#include <bitset>
#include <map>

#include "replay/buffer/handler_memory.h"
#include "replay/log/call_list.h"

namespace tally::replay {

// Lets a replayed thread make the calls of a CallList without a stop. One that is not as recorded stops.
class CallFeed {
 public:
  explicit CallFeed(pmu::translate::Supervisor& supervisor);

  // Just before the thread is resumed, with `first` as its next call. `event` tells one list from another.
  void open(pmu::translate::GuestThread& thread, uint64_t event, const CallList& calls, size_t first);
  // Returns how many calls it has made.
  size_t close();

  // In the whole replay.
  uint64_t calls() const { return calls_; }

 private:
  std::bitset<std::tuple_size_v<decltype(buffer::Rules::first)>> must_stop_;
  std::map<const void*, std::weak_ptr<pmu::translate::AddressSpace>> with_handler_;
  std::optional<uint64_t> loaded_;       // the event whose records are in its thread's memory
  std::optional<HandlerMemory> memory_;  // while it is open
  uint64_t calls_ = 0;
};

}  // namespace tally::replay
