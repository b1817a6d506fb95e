// A clock is a thread's running total of one event. Each block charges its weight to a slot of the thread area, which
// counts down to the thread's deadline. So a clock's value is its origin less its slot.
#pragma once

#include "pmu/translate/supervisor/address_space.h"
#include "pmu/translate/supervisor/run_context.h"

namespace tally::pmu::translate {

class Clocks {
 public:
  explicit Clocks(const CodegenOptions& codegen) : codegen_(codegen) {}

  // Starts the clocks of a thread that is outside, if its address space has them and it has none yet. Its row must have
  // all that it has run: it is new in the address space, or every unit that it has run in is retired.
  void start(GuestThread& thread);
  // As it leaves its address space. It keeps its deadlines.
  void stop(const GuestThread& thread) { states_[thread].origins.clear(); }
  void forget(const GuestThread& thread) { states_.erase(thread); }

  bool are_running(const GuestThread& thread) { return !states_[thread].origins.empty(); }
  std::span<const uint64_t> origins(const GuestThread& thread) { return states_[thread].origins; }
  uint64_t read(const GuestThread& thread, size_t clock);
  // How many more events may happen before the deadline. It is negative if a miss in the model has passed that.
  int64_t budget(const GuestThread& thread, size_t clock) const;
  // Advances the first `clocks` of them, as their gates would.
  void charge(const GuestThread& thread, const SoftwareCounts& counts, int64_t times,
              size_t clocks = CodegenOptions::most_clocks);

  // This moves the origin, so the log of calls must have been read.
  void set_deadline(const GuestThread& thread, size_t clock, std::optional<uint64_t> value);
  bool has_deadline(const GuestThread& thread);

 private:
  struct State {
    std::vector<uint64_t> origins;
    std::array<std::optional<uint64_t>, CodegenOptions::most_clocks> deadlines;
  };

  const CodegenOptions& codegen_;
  PerThread<State> states_;
};

}  // namespace tally::pmu::translate
