#include "pmu/counters/perf_counter.h"

namespace tally::pmu::counters {

uint64_t read_counter_register(uint32_t index) {
  constexpr uint32_t cycle_counter = 31;
  uint64_t value = 0;
  if (index == cycle_counter) {
    asm volatile("mrs %0, pmccntr_el0" : "=r"(value) : : "memory");
  } else {
    asm volatile("msr pmselr_el0, %1; isb; mrs %0, pmxevcntr_el0" : "=r"(value) : "r"(uint64_t{index}) : "memory");
  }
  return value;
}

std::optional<FpuTraits> read_fpu_traits() { return std::nullopt; }

}  // namespace tally::pmu::counters
