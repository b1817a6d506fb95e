// A simulated thread on a simulated CPU, and its counters.
#pragma once

#include "pmu/sim/driver.h"
#include "pmu/sim/execution.h"

namespace tally::pmu::sim {

// What the threads of one simulated machine share.
struct World {
  const Model& model;
  PmuDriver driver;
  Dice dice;
  int current_cpu = 0;
  uint64_t clock = 0;  // one instruction takes a nanosecond
  std::array<uint64_t, occasion_count> occasions{};
};

class SimulatedThread;

class SimulatedCounter final : public counters::Counter {
 public:
  SimulatedCounter(SimulatedThread& thread, const counters::Request& request, Signal signal, bool is_tick);
  SimulatedCounter(const SimulatedCounter&) = delete;
  SimulatedCounter& operator=(const SimulatedCounter&) = delete;
  ~SimulatedCounter() override;

  std::optional<counters::Reading> read() override;
  std::vector<counters::Reading> read_group() override;
  int set_period(uint64_t period) override { return hardware_.set_period(period) ? 0 : EINVAL; }
  counters::Overflows take_overflows() override { return std::exchange(overflows_, {}); }
  std::optional<uint64_t> count_directly(const counters::Program& program) override;
  std::optional<uint64_t> countdown() override;

 private:
  friend class SimulatedThread;

  uint64_t events_in(const Activity& activity) const;
  // Both are true if an interrupt arrived.
  bool feed(uint64_t events, uint64_t duration);
  bool enter_kernel();
  void note_interrupt(uint64_t time);

  SimulatedThread& thread_;
  counters::Request request_;
  Signal signal_;
  bool is_tick_;
  FaultyCounter hardware_;
  enum class Place { counting, stalled, left_out } place_ = Place::counting;
  uint64_t runs_ = 0;
  uint64_t time_enabled_ = 0;
  uint64_t time_running_ = 0;
  counters::Overflows overflows_;
};

class SimulatedThread {
 public:
  explicit SimulatedThread(World& world) : world_(world) {}

  counters::Opened open(const counters::Request& request);
  void run(const counters::Program& program, const counters::Surroundings& surroundings);
  void exit() { exited_ = true; }

  // The pieces of run(), for a tracee. Those that return true saw an interrupt.
  void schedule();
  bool perform(const Activity& activity, uint64_t times = 1);
  void undergo(Occasion occasion, uint64_t times = 1);
  bool enter_kernel();
  // How often `activity` can be performed with no interrupt.
  uint64_t quiet_repeats(const Activity& activity) const;

 private:
  friend class SimulatedCounter;

  std::vector<SimulatedCounter*> group_of(const counters::Counter* leader) const;

  World& world_;
  std::vector<SimulatedCounter*> counters_;  // in order of opening
  bool moving_ = false;
  bool exited_ = false;
};

}  // namespace tally::pmu::sim
