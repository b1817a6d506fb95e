// What the translate engine needs of a machine, and with it the gate and replay. ptrace, seccomp and /proc are among
// the checks for rr.

#include <fmt/core.h>

#include "virt-checks/checks/checks.h"

namespace tally::checks {

Finding check_cpu_profiles(const Site& site) {
  const host::Cpu& cpu = site.facts.cpu;
  if (cpu.architecture != "x86_64") return fail("no-translation", "this is " + cpu.architecture);
  std::string offered = "native";
  for (unsigned level = 2; level <= cpu.x86_level; ++level) offered += fmt::format(", x86-64-v{}", level);
  const std::string evidence = "the CPU profiles on offer are " + offered;
  // The gate's default.
  return (cpu.x86_level >= 2 ? pass(evidence) : fail("no-cpu-profile", evidence)).figures("x86-64-v2", offered);
}

Finding check_code_patching(const Site& site) {
  const int outcome = site.machine.attempt(pmu::counters::Ability::patch_code);
  if (outcome == 0) return pass("a tracer can write to a child's code");
  return fail("no-code-patching", "a write to code through /proc/PID/mem " + describe_outcome(outcome));
}

Finding check_code_cache(const Site& site) {
  const int outcome = site.machine.attempt(pmu::counters::Ability::map_code_cache);
  if (outcome == 0) return pass("a file in memory can be shared, and hold code");
  Finding finding = fail("no-code-cache", "making a file in memory for code " + describe_outcome(outcome));
  return std::move(finding).with_remedy(outcome == EFBIG ? "raise the limit on the size of files (ulimit -f)" : "");
}

Finding check_address_space(const Site& site) {
  using pmu::counters::Ability;
  if (const int outcome = site.machine.attempt(Ability::reserve_addresses); outcome != 0) {
    return fail("address-space", "reserving addresses for one small program " + describe_outcome(outcome))
        .with_remedy("raise the limit on address space (ulimit -v)");
  }
  if (const int outcome = site.machine.attempt(Ability::map_low_addresses); outcome != 0) {
    return fail("address-space", "mapping a page at 512 KiB " + describe_outcome(outcome))
        .with_remedy("run 'sudo sysctl vm.mmap_min_addr=65536', outside any container");
  }
  return pass("there is room for a code cache, and for tables at a low address");
}

}  // namespace tally::checks
