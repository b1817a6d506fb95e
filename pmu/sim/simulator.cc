#include "pmu/sim/simulator.h"

#include <algorithm>

#include "core/error.h"
#include "pmu/sim/thread.h"

namespace tally::pmu::sim {
namespace {

class SimulatedTracee final : public counters::Tracee {
 public:
  SimulatedTracee(World& world, const counters::Program& program)
      : thread_(world), execution_(execution_of(program)), rounds_(program.rounds), register_(program.rounds) {}

  counters::Opened open(const counters::Request& request) override {
    counters::Opened opened = thread_.open(request);
    thread_.schedule();
    return opened;
  }

  bool run_to_interrupt() override {
    while (rounds_ != 0) {
      if (next_ == 0) skip_quiet_rounds();
      if (retire_one()) return true;
    }
    return thread_.enter_kernel();
  }

  bool step() override {
    if (rounds_ == 0) return false;
    retire_one();
    thread_.undergo(Occasion::single_step);
    thread_.enter_kernel();
    return rounds_ != 0;
  }

  uint64_t rounds_left() override { return register_; }
  void exit() override { thread_.exit(); }

 private:
  void skip_quiet_rounds() {
    const uint64_t repeats = std::min(rounds_ - 1, thread_.quiet_repeats(execution_.usual.total));
    if (repeats != 0) thread_.perform(execution_.usual.total, repeats);
    rounds_ -= repeats;
  }

  bool retire_one() {
    const bool last = rounds_ == 1;
    const Round& round = last ? execution_.last : execution_.usual;
    const Retirement& instruction = round.instructions[next_];
    register_ = instruction.rounds_left + (last ? 0 : rounds_ - 2);
    next_ = (next_ + 1) % round.instructions.size();
    if (next_ == 0) --rounds_;
    Activity activity = instruction.activity;
    if (rounds_ == 0) activity[Occasion::system_call] = 0;  // the `stop` call
    return thread_.perform(activity);
  }

  SimulatedThread thread_;
  const Execution& execution_;
  uint64_t rounds_;  // that have not ended
  size_t next_ = 0;
  uint64_t register_;
};

class SimulatedMachine final : public counters::Machine {
 public:
  explicit SimulatedMachine(const Scenario& scenario)
      : source_(scenario.host), model_(scenario.model), world_{model_, {model_, source_}, Dice(scenario.model.seed)} {}

  const host::Source& source() const override { return source_; }

  void pin(int cpu) override {
    if (!std::ranges::binary_search(world_.driver.cpu().allowed, cpu))
      throw os_error(EINVAL, fmt::format("move to CPU {}", cpu));
    world_.current_cpu = cpu;
  }

  counters::Opened open(const counters::Request& request) override { return thread_.open(request); }
  void run(const counters::Program& program, const counters::Surroundings& surroundings) override {
    thread_.run(program, surroundings);
  }

  std::unique_ptr<counters::Tracee> spawn(const counters::Program& program) override {
    if (attempt(counters::Ability::trace) != 0) throw Error("cannot trace a child process");
    return std::make_unique<SimulatedTracee>(world_, program);
  }

  counters::Disturbances disturbances(bool /*with_interrupts*/) override {
    using enum Occasion;
    const auto total = [&](Occasion occasion) { return world_.occasions[static_cast<size_t>(occasion)]; };
    return {total(timer_interrupt), total(page_fault), total(preemption), world_.clock};
  }

  int attempt(counters::Ability ability) override {
    const auto refusal = world_.model.refusals.find(ability);
    return refusal == world_.model.refusals.end() ? 0 : refusal->second;
  }

  std::optional<counters::FpuTraits> fpu_traits() override {
    constexpr uint64_t x87_sse_avx = 7;
    if (world_.driver.cpu().architecture != "x86_64") return std::nullopt;
    return counters::FpuTraits{x87_sse_avx};
  }

 private:
  host::RecordedSource source_;
  Model model_;
  World world_;
  SimulatedThread thread_{world_};
};

}  // namespace

std::unique_ptr<counters::Machine> make_simulated_machine(const Scenario& scenario) {
  return std::make_unique<SimulatedMachine>(scenario);
}

}  // namespace tally::pmu::sim
