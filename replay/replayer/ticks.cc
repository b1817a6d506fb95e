#include "replay/replayer/ticks.h"

#include "core/host/cpu.h"
#include "events/cpu_table.h"
#include "pmu/sim/scenarios.h"

namespace tally::replay {
namespace {

class EngineTicks final : public TickSource {
 public:
  uint64_t read(const ReplayThread& replayed) override { return replayed.ticks; }
  Approach approach(const ReplayThread& replayed, const RecordedEvent& event) override {
    return {replayed.instructions >= event.instructions, event.instructions};
  }
};

class CounterTicks final : public TickSource {
 public:
  CounterTicks(CounterOpener open, uint64_t skid_margin) : open_(std::move(open)), skid_margin_(skid_margin) {}

  uint64_t read(const ReplayThread& replayed) override { return counter_of(replayed).read(); }

  Approach approach(const ReplayThread& replayed, const RecordedEvent& event) override {
    // Some counters refuse anything shorter.
    constexpr uint64_t shortest_period = 32;
    TickCounter& counter = counter_of(replayed);
    const uint64_t now = counter.read();
    const bool far = now < event.ticks && event.ticks - now >= skid_margin_ + shortest_period;
    counter.interrupt_after(far ? event.ticks - now - skid_margin_ : 0);
    if (far) return {};
    return {now > event.ticks || (now == event.ticks && differing_registers(replayed, event).empty()),
            replayed.instructions + 1};
  }

 private:
  TickCounter& counter_of(const ReplayThread& replayed) {
    std::unique_ptr<TickCounter>& counter = counters_[replayed.number];
    if (!counter) counter = open_(*replayed.thread);
    return *counter;
  }

  CounterOpener open_;
  uint64_t skid_margin_;
  std::map<uint32_t, std::unique_ptr<TickCounter>> counters_;
};

// The engine supplies the true ticks, and stops the thread where the model's interrupt would.
class SimulatedTickCounter final : public TickCounter {
 public:
  SimulatedTickCounter(const pmu::sim::Model& model, GuestThread& thread, size_t clock)
      : hardware_(model.counter, model.seed + thread.number()), thread_(thread), clock_(clock) {}

  uint64_t read() override {
    const uint64_t now = thread_.supervisor().clock(thread_, clock_);
    while (fed_ < now) fed_ += hardware_.advance(now - fed_).events;
    hardware_.enter_kernel();
    hardware_.timer_tick();
    return hardware_.read();
  }

  void interrupt_after(uint64_t ticks) override {
    if (ticks == 0 && !armed_) return;
    armed_ = ticks != 0;
    hardware_.set_period(ticks);
    const uint64_t distance = hardware_.until_interrupt();
    const bool comes = armed_ && distance != pmu::sim::FaultyCounter::never;
    thread_.supervisor().set_deadline(thread_, clock_, comes ? std::optional(fed_ + distance) : std::nullopt);
  }

 private:
  pmu::sim::FaultyCounter hardware_;
  GuestThread& thread_;
  size_t clock_;
  uint64_t fed_ = 0;
  bool armed_ = false;
};

uint64_t skid_margin_of(const pmu::sim::Scenario& scenario) {
  constexpr uint64_t for_unknown_cpu = 1000;
  const host::RecordedSource source(scenario.host);
  const events::Core* core = events::look_up_cpu(host::read_cpu(source).groups.front().id).core();
  return core != nullptr ? core->skid_margin : for_unknown_cpu;
}

}  // namespace

std::unique_ptr<TickSource> make_engine_ticks() { return std::make_unique<EngineTicks>(); }

std::unique_ptr<TickSource> make_counter_ticks(CounterOpener open, uint64_t skid_margin) {
  return std::make_unique<CounterTicks>(std::move(open), skid_margin);
}

std::unique_ptr<TickSource> make_simulated_ticks(const std::string& scenario, size_t clock) {
  const pmu::sim::Scenario& found = pmu::sim::find_scenario(scenario);
  const auto open = [&found, clock](GuestThread& thread) {
    return std::make_unique<SimulatedTickCounter>(found.model, thread, clock);
  };
  return make_counter_ticks(open, skid_margin_of(found));
}

std::vector<NamedRegister> differing_registers(const ReplayThread& replayed, const RecordedEvent& event) {
  if (!event.before) return {};
  return differing_registers(*event.before, replayed.task().registers(), replayed.in_call);
}

}  // namespace tally::replay
