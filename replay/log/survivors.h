#pragma once

#include <map>

#include "replay/log/event.h"

namespace tally::replay {

// Follows a recording's threads from event to event, to give an end to one that was cut short.
class Survivors {
 public:
  void follow(const RecordedEvent& event);

  // For each process that still lives, a death at its last event.
  std::vector<RecordedEvent> deaths() const;
  // Of all threads so far.
  uint64_t ticks() const { return ticks_; }
  uint64_t instructions() const { return instructions_; }

 private:
  struct Survivor {
    Pid pid{};
    uint64_t ticks = 0;
    uint64_t instructions = 0;
    uint64_t last_event = 0;
  };

  std::map<uint32_t, Survivor> threads_;
  uint64_t events_ = 0;
  uint64_t ticks_ = 0;
  uint64_t instructions_ = 0;
};

}  // namespace tally::replay
