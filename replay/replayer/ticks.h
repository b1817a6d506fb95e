// Where a replay's ticks come from, and how it finds the moment of a signal or of the end of a turn.
#pragma once

#include "replay/replayer/replay_state.h"

namespace tally::replay {

class TickSource {
 public:
  virtual ~TickSource() = default;

  // For a thread that is stopped.
  virtual uint64_t read(const ReplayThread& replayed) = 0;

  struct Approach {
    bool arrived = false;                  // or has gone past
    std::optional<uint64_t> instructions;  // the count at which to stop next, if the source does not stop it itself
  };
  // Called at each stop on the way to an event that no instruction announces.
  virtual Approach approach(const ReplayThread& replayed, const RecordedEvent& event) = 0;
};

// The translate engine's own clocks, which stop a thread at any instruction.
std::unique_ptr<TickSource> make_engine_ticks();

// One thread's hardware counter.
class TickCounter {
 public:
  virtual ~TickCounter() = default;

  virtual uint64_t read() = 0;
  // Stops the thread after this many more ticks, or somewhat later. 0 turns that off.
  virtual void interrupt_after(uint64_t ticks) = 0;
};

using CounterOpener = std::function<std::unique_ptr<TickCounter>(GuestThread&)>;

// Knows only ticks and registers. It asks for an interrupt `skid_margin` ticks early, and steps from there.
std::unique_ptr<TickSource> make_counter_ticks(CounterOpener open, uint64_t skid_margin);
// Likewise, with the counter of a scenario of pmu/sim. True ticks are on the Supervisor's clock of this number.
std::unique_ptr<TickSource> make_simulated_ticks(const std::string& scenario, size_t clock);

// The registers that are not as the event has them.
std::vector<NamedRegister> differing_registers(const ReplayThread& replayed, const RecordedEvent& event);

}  // namespace tally::replay
