// The parts of the real machine, for perf_machine.cc to put together.
#pragma once

#include "core/mapping.h"
#include "pmu/counters/machine.h"
#include "pmu/perf/ring.h"

namespace tally::pmu::counters {

class PerfCounter final : public Counter {
 public:
  static Opened open(const Request& request, perf::Scope scope);
  PerfCounter(perf::Descriptor descriptor, const perf_event_attr& attr, bool has_ring);

  std::optional<Reading> read() override { return descriptor_.read(); }
  std::vector<Reading> read_group() override { return descriptor_.read_group(); }
  int set_period(uint64_t period) override { return descriptor_.set_period(period); }
  Overflows take_overflows() override;
  std::optional<uint64_t> count_directly(const Program& program) override;
  std::optional<uint64_t> countdown() override;

  const perf::Descriptor& descriptor() const { return descriptor_; }

 private:
  Mapping map_control_page() const;

  perf::Descriptor descriptor_;
  perf::Layout layout_;
  std::optional<perf::Ring> ring_;
};

// A program with its arguments and memory, ready to be called.
class Invocation {
 public:
  Invocation(const Program& program, const Arguments::Call& start, const Arguments::Call& stop);

  Arguments& arguments() { return arguments_; }
  void operator()() { function_(&arguments_); }

 private:
  void (*function_)(Arguments*);
  Arguments arguments_;
  Mapping pages_;
};

std::unique_ptr<Tracee> spawn_perf_tracee(const Program& program);
int attempt_in_child(Ability ability);

// These two are written for each architecture. `index` is that of perf_event_mmap_page, less 1.
uint64_t read_counter_register(uint32_t index);
std::optional<FpuTraits> read_fpu_traits();

}  // namespace tally::pmu::counters
