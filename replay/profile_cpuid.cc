#include "replay/profile_cpuid.h"

#if defined(__x86_64__)
#include "replay/x86_64/cpu_profile.h"
#endif

namespace tally::replay {

pmu::CpuidFunction cpuid_of_profile([[maybe_unused]] const std::string& name) {
#if defined(__x86_64__)
  if (name != "native") {
    return
        [profile = CpuProfile(name)](uint32_t leaf, uint32_t subleaf) mutable { return profile.cpuid(leaf, subleaf); };
  }
#endif
  return {};
}

}  // namespace tally::replay
