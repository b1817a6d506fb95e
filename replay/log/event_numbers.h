#pragma once

#include <cstdint>
#include <vector>

namespace tally::replay {

// A stored event, or one of the calls that lead up to it.
struct EventPlace {
  static constexpr uint64_t itself = UINT64_MAX;
  uint64_t event = 0;
  uint64_t call = itself;  // any that is past the last call stands for the event itself too
};

// The numbers that users see, in which each call of a CallList counts as an event.
class EventNumbers {
 public:
  // In the order of the events.
  void add(uint64_t event, uint64_t calls);

  // For the place after the last event, it is how many numbers there are.
  uint64_t number_of(EventPlace place) const;
  EventPlace place_of(uint64_t number) const;

 private:
  struct Numbered {
    uint64_t event;
    uint64_t number;
  };

  std::vector<Numbered> with_calls_;
};

}  // namespace tally::replay
