#include <cpuid.h>

#include "pmu/counters/perf_counter.h"

namespace tally::pmu::counters {

uint64_t read_counter_register(uint32_t index) {
  uint32_t low = 0;
  uint32_t high = 0;
  asm volatile("rdpmc" : "=a"(low), "=d"(high) : "c"(index) : "memory");
  return uint64_t{high} << 32 | low;
}

std::optional<FpuTraits> read_fpu_traits() {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  FpuTraits traits;
  if (__get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_OSXSAVE) != 0) {
    asm volatile("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
    traits.xcr0 = uint64_t{edx} << 32 | eax;
  }
  // Some CPUs store these two pointers only while an x87 exception is pending.
  alignas(16) std::array<uint64_t, 64> state{};
  std::array<uint32_t, 7> environment{};
  const float operand = 1;
  asm volatile("fninit; flds %2; fxsave64 %0; fnstenv %1; fninit" : "=m"(state), "=m"(environment) : "m"(operand));
  traits.saves_instruction_pointer = state[1] != 0;
  traits.saves_data_pointer = environment[5] != 0;
  return traits;
}

}  // namespace tally::pmu::counters
