#include "pmu/translate/supervisor/counters.h"

namespace tally::pmu::translate {
namespace {

// Tells the observers of the probes that are only counted.
class ProbeCounts final : public FlowSink {
 public:
  ProbeCounts(GuestThread& thread, Observer& observer) : thread_(thread), observer_(observer) {}

  void executed(const Unit& /*unit*/, const Node& /*body*/, unsigned /*first*/, uint64_t /*times*/) override {}
  void fell_through(const Unit& /*unit*/, const Node& /*body*/, uint64_t /*times*/) override {}
  void called(const Unit& /*unit*/, uint32_t /*source*/, uint64_t /*times*/) override {}
  void probed(const Unit& unit, uint32_t source, uint64_t times) override {
    if (unit.probe_needs(source) == 0) observer_.probe_counted(thread_, unit.address_of(source), times);
  }

 private:
  GuestThread& thread_;
  Observer& observer_;
};

}  // namespace

// The thread goes in before the instruction, and comes out after it.
void Counters::add_first_instruction(const GuestThread& thread, const Unit& unit, NodeId body, int64_t times) {
  FlowCorrections& changes = corrections(thread, unit);
  changes[{body, 0}] += times;
  changes[{body, 1}] -= times;
  clocks_.charge(thread, counts_at(unit.graph()[body], 0), times);
}

void Counters::drain(GuestThread& thread, const Unit& unit) {
  std::vector<FlowSink*> sinks;
  for (Instrument* instrument : run_.instruments) {
    if (FlowSink* const sink = instrument->sink(thread)) sinks.push_back(sink);
  }
  ProbeCounts probes(thread, run_.observer);
  if (unit.has_probes()) sinks.push_back(&probes);
  const auto changes = corrections_[thread].extract(&unit);
  thread.row().counts.add(drain_flow(unit, thread.area(), changes ? changes.mapped() : FlowCorrections(), sinks));
  unit.model_sites().drain(thread.area(), [&](uint32_t source, const SoftwareCounts& counts) {
    thread.row().counts.add(counts);
    for (FlowSink* sink : sinks) sink->missed(unit, source, counts);
  });
}

const SoftwareCounts& Counters::drain_all(GuestThread& thread) {
  if (thread.has_space()) {
    for (const auto& unit : thread.space().units()) drain(thread, *unit);
  }
  return thread.row().counts;
}

void Counters::drain_log(GuestThread& thread) {
  if (run_.options.codegen.functions != nullptr) read_log(thread, thread.area().take_log(false));
}

void Counters::read_log(GuestThread& thread, Bytes records) {
  for (Instrument* instrument : run_.instruments) instrument->arrivals(thread, {records, clocks_.origins(thread)});
}

}  // namespace tally::pmu::translate
