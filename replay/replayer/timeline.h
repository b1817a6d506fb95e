#pragma once

#include "replay/log/recording.h"
#include "replay/replayer/replayer.h"

namespace tally::replay {

// An index of a recording's events, which says where any moment lies without running anything.
class Timeline {
 public:
  // An event, and the segment that its thread runs to reach it.
  struct Segment {
    EventKind kind{};
    uint8_t signal = 0;  // of a fault or a death
    uint32_t thread = 0;
    uint64_t space = 0;
    uint64_t first = 0;  // the least and the most instructions that the thread has completed on it
    uint64_t last = 0;
    uint64_t first_ticks = 0;  // of the thread
    uint64_t last_ticks = 0;
    // Of all threads, at its start.
    uint64_t all_ticks = 0;
    uint64_t effort = 0;  // about as many instructions as take the same time to replay
  };

  struct History {
    Tid tid{};
    std::optional<uint64_t> birth;  // the event in which its parent made it
    std::vector<uint64_t> events;
    Pid pid{};
  };

  explicit Timeline(Recording& recording);

  uint64_t size() const { return segments_.size(); }
  const Segment& operator[](uint64_t event) const { return segments_.at(event); }
  const std::map<uint32_t, History>& threads() const { return threads_; }

  Moment start_of(uint64_t event) const { return {event, (*this)[event].first}; }
  Moment end_of(uint64_t event) const { return {event, (*this)[event].last}; }
  Goal goal_at(Moment moment) const;

  // Before the branch that is this tick, counted from 1: of the whole program, or of one thread. It must exist.
  Goal before_tick(uint64_t tick) const;
  Goal before_tick(uint32_t thread, uint64_t tick) const;
  // The ticks of all threads when that of `event`, on its way there, has `own_ticks`.
  uint64_t all_ticks(uint64_t event, uint64_t own_ticks) const;

  uint64_t effort_at(Moment moment) const;
  Moment moment_at(uint64_t effort) const;
  // When the thread last stood, no later than `event`, before the last of `completed` instructions.
  std::optional<Moment> step_back(uint32_t thread, uint64_t event, uint64_t completed) const;
  // When it next stands past one more instruction or, if it never does, just after its last event.
  Moment step_forward(uint32_t thread, uint64_t event, uint64_t completed) const;

 private:
  std::vector<Segment> segments_;
  std::map<uint32_t, History> threads_;
};

}  // namespace tally::replay
