#include "pmu/sim/thread.h"

#include <algorithm>

namespace tally::pmu::sim {
namespace {

using counters::Reading;
using counters::Request;
using events::Portable;

constexpr uint64_t timer_interval = 250'000;
constexpr uint64_t checkpointed_bit = uint64_t{1} << 33;

}  // namespace

SimulatedCounter::SimulatedCounter(SimulatedThread& thread, const Request& request, Signal signal, bool is_tick)
    : thread_(thread),
      request_(request),
      signal_(signal),
      is_tick_(is_tick),
      hardware_(thread.world_.model.counter, thread.world_.dice.roll()) {
  thread.counters_.push_back(this);
}

SimulatedCounter::~SimulatedCounter() { std::erase(thread_.counters_, this); }

std::optional<Reading> SimulatedCounter::read() {
  if (place_ == Place::left_out && request_.pinned && request_.leader == nullptr) return std::nullopt;
  return Reading{hardware_.read(), time_enabled_, time_running_};
}

std::vector<Reading> SimulatedCounter::read_group() {
  std::vector<Reading> readings;
  if (!read()) return readings;
  for (SimulatedCounter* member : thread_.group_of(this)) {
    Reading& reading = readings.emplace_back(member->read().value());
    if (member != this && thread_.exited_ && thread_.world_.model.forgets_group_at_exit) reading.value = 0;
  }
  return readings;
}

std::optional<uint64_t> SimulatedCounter::count_directly(const counters::Program& program) {
  if (thread_.world_.model.direct_read_bits == 0) return std::nullopt;
  const uint64_t before = hardware_.read();
  thread_.run(program, {});
  return (hardware_.read() - before) & (UINT64_MAX >> (64 - thread_.world_.model.direct_read_bits));
}

std::optional<uint64_t> SimulatedCounter::countdown() {
  return thread_.world_.model.direct_read_bits != 0 ? std::optional(hardware_.countdown()) : std::nullopt;
}

uint64_t SimulatedCounter::events_in(const Activity& activity) const {
  const SoftwareCounts& counts = activity.counts;
  const uint64_t far = activity[Occasion::system_call] + activity[Occasion::page_fault];
  const uint64_t unconditional = counts[Portable::branches] - counts[Portable::cond_branches];
  switch (place_ == Place::counting ? signal_ : Signal::nothing) {
    case Signal::nothing: return 0;
    case Signal::cycles:
    case Signal::instructions: return counts[Portable::instructions];
    case Signal::branches: return counts[Portable::branches];
    case Signal::conditional_branches: return counts[Portable::cond_branches];
    case Signal::taken_conditional_branches: return counts[Portable::taken_branches] - unconditional;
    case Signal::taken_branches: return counts[Portable::taken_branches];
    case Signal::taken_transfers: return counts[Portable::taken_branches] + far;
    case Signal::far_transfers: return far;
    case Signal::calls: return counts[Portable::calls];
    case Signal::returns: return counts[Portable::returns];
    case Signal::speculated_locks: return activity[Occasion::locked_instruction];
  }
  return 0;
}

void SimulatedCounter::note_interrupt(uint64_t time) {
  World& world = thread_.world_;
  if (thread_.moving_ && world.model.migration_loses_interrupt && world.dice.roll() % 2 == 0) return;
  const bool stamped_late = request_.event.precise != 0 && world.model.stamps_samples_late;
  overflows_.samples.push_back({hardware_.read(), stamped_late ? world.clock + overflows_.samples.size() : time});
  overflows_.throttles += hardware_.throttled() ? 1 : 0;
}

bool SimulatedCounter::feed(uint64_t events, uint64_t duration) {
  time_enabled_ += duration;
  time_running_ += place_ == Place::left_out ? 0 : duration;
  bool interrupted = false;
  for (uint64_t left = events; left != 0;) {
    const FaultyCounter::Progress progress = hardware_.advance(left);
    left -= progress.events;
    interrupted |= progress.interrupted;
    if (progress.interrupted) note_interrupt(thread_.world_.clock - duration * left / events);
  }
  return interrupted;
}

bool SimulatedCounter::enter_kernel() {
  const bool interrupted = hardware_.enter_kernel();
  if (interrupted) note_interrupt(thread_.world_.clock);
  return interrupted;
}

std::vector<SimulatedCounter*> SimulatedThread::group_of(const counters::Counter* leader) const {
  std::vector<SimulatedCounter*> group = counters_;
  std::erase_if(group, [&](SimulatedCounter* each) { return each != leader && each->request_.leader != leader; });
  return group;
}

counters::Opened SimulatedThread::open(const Request& request) {
  const DecodedEvent decoded = world_.driver.decode(request.event, world_.current_cpu);
  if (decoded.error_number != 0) return {nullptr, decoded.error_number};
  if (request.leader != nullptr && group_of(request.leader).size() == world_.driver.counters_on(world_.current_cpu)) {
    return {nullptr, EINVAL};
  }
  auto counter = std::make_unique<SimulatedCounter>(*this, request, decoded.signal, decoded.is_tick);
  if (const int error = counter->set_period(request.period); error != 0) return {nullptr, error};
  return {std::move(counter)};
}

void SimulatedThread::schedule() {
  using Place = SimulatedCounter::Place;
  const Model& model = world_.model;
  size_t taken = 0;
  for (const SimulatedCounter* leader : counters_) {
    if (leader->request_.leader != nullptr) continue;
    const std::vector<SimulatedCounter*> group = group_of(leader);
    if (model.cycle_counter && leader->signal_ == Signal::cycles && group.size() == 1) continue;
    const bool fits = model.counters_in_use + taken + group.size() <= world_.driver.counters_on(world_.current_cpu);
    for (SimulatedCounter* member : group) {
      const bool checkpointed = member->is_tick_ && (member->request_.event.config & checkpointed_bit) != 0;
      const bool stalls = member->runs_++ != 0 && checkpointed && model.stalls_checkpointed;
      member->place_ = !fits                                       ? Place::left_out
                       : ++taken > model.counters_backed || stalls ? Place::stalled
                                                                   : Place::counting;
      member->hardware_.timer_tick();
    }
  }
}

void SimulatedThread::undergo(Occasion occasion, uint64_t times) {
  uint64_t& total = world_.occasions[static_cast<size_t>(occasion)];
  const uint64_t before = std::exchange(total, total + times);
  for (const Miscount& fault : world_.model.miscounts) {
    if (fault.occasion != occasion) continue;
    const auto strikes = static_cast<int64_t>(total / fault.one_in - before / fault.one_in);
    for (SimulatedCounter* counter : counters_) {
      const Signal signal = counter->signal_;
      const bool general = signal == Signal::instructions || signal == Signal::branches;
      const bool spared = signal == Signal::nothing || (fault.spares_ticks && (counter->is_tick_ || !general));
      if (!spared) counter->hardware_.miscount(fault.error * strikes);
    }
  }
}

bool SimulatedThread::perform(const Activity& activity, uint64_t times) {
  const uint64_t duration = activity.counts[Portable::instructions] * times;
  const uint64_t start = std::exchange(world_.clock, world_.clock + duration);
  bool interrupted = false;
  for (SimulatedCounter* counter : counters_)
    interrupted |= counter->feed(counter->events_in(activity) * times, duration);
  for (size_t i = 0; i < occasion_count; ++i) {
    if (activity.occasions[i] != 0) undergo(static_cast<Occasion>(i), activity.occasions[i] * times);
  }
  undergo(Occasion::timer_interrupt, world_.clock / timer_interval - start / timer_interval);
  if (activity.leaves_user_mode()) interrupted |= enter_kernel();
  return interrupted;
}

bool SimulatedThread::enter_kernel() {
  bool interrupted = false;
  for (SimulatedCounter* counter : counters_) interrupted |= counter->enter_kernel();
  return interrupted;
}

uint64_t SimulatedThread::quiet_repeats(const Activity& activity) const {
  uint64_t repeats = UINT64_MAX;
  for (const SimulatedCounter* counter : counters_) {
    const uint64_t events = counter->events_in(activity);
    if (events != 0) repeats = std::min(repeats, (counter->hardware_.until_interrupt() - 1) / events);
  }
  return activity.leaves_user_mode() ? 0 : repeats;
}

void SimulatedThread::run(const counters::Program& program, const counters::Surroundings& surroundings) {
  constexpr uint64_t preemptions = 4;
  const Execution& execution = execution_of(program);
  const Activity& usual = execution.usual.total;
  schedule();
  moving_ = usual[Occasion::migration] != 0;
  if (usual.leaves_user_mode()) {
    for (uint64_t round = 1; round < program.rounds; ++round) perform(usual);
  } else {
    perform(usual, program.rounds - 1);
  }
  if (surroundings.rival) undergo(Occasion::preemption, preemptions);
  // The `stop` call turns counters off, and so is no occasion for them to go wrong.
  Activity last = execution.last.total;
  --last[Occasion::system_call];
  perform(last);
  enter_kernel();
}

}  // namespace tally::pmu::sim
