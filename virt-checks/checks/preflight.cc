#include <algorithm>

#include "core/error.h"
#include "core/text.h"
#include "virt-checks/checks/checks.h"
#include "virt-checks/gauge.h"
#include "virt-checks/virtual_pmu.h"

namespace tally::checks {
namespace {

using pmu::counters::Ability;

bool is_x86(const Site& site) { return site.facts.cpu.architecture == "x86_64"; }

// The size and offset of each component of the XSAVE area after the first two.
std::string xsave_layout(const host::Source& source, uint64_t xcr0) {
  std::vector<std::string> parts;
  for (uint32_t component = 2; component < 64; ++component) {
    if ((xcr0 >> component & 1) == 0) continue;
    const host::CpuidLeaf leaf = source.cpuid(0xd, component);
    parts.push_back(fmt::format("{}:{}@{}{}", component, leaf.eax, leaf.ebx, (leaf.ecx & 2) != 0 ? "a" : ""));
  }
  return parts.empty() ? "legacy" : join(parts, " ");
}

}  // namespace

std::string describe_outcome(int outcome) {
  return outcome == pmu::counters::no_effect ? "is accepted, and has no effect" : "gives " + errno_name(outcome);
}

Finding check_procfs(const Site& site) {
  if (site.machine.source().read("/proc/self/status")) return pass("/proc is mounted");
  return fail("no-procfs", "there is no /proc/self/status");
}

// rr's ticks need only level 2. Its fast path for system calls must also hear of context switches.
Finding check_paranoid(const Site& site) {
  const Finding* pmu = site.finding_of("pmu");
  if (pmu != nullptr && (pmu->observed == Figure("absent") || pmu->quirk == "paranoid")) {
    return blocked_by("pmu");
  }
  const auto level = site.facts.kernel.sysctl("perf_event_paranoid");
  if (!level) return skip("the kernel shows no perf_event_paranoid").unsure();
  const std::string evidence = fmt::format("kernel.perf_event_paranoid is {}", *level);
  if (*level <= 1) return pass(evidence);
  const auto refusal = [&](const std::string& why) {
    return fail("rr-paranoid", evidence + why).figures("1 or less", std::to_string(*level));
  };

  // From 5.5, rr asks nothing more of a process that has either capability, and goes on to watch the kernel.
  const host::Privileges& privileges = site.facts.privileges;
  if ((privileges.cap_perfmon || privileges.cap_sys_admin) && site.rr >= events::RrRelease{5, 5}) {
    if (!privileges.user_namespace) return pass(evidence + ", and this user's capabilities override it");
    return refusal(", and rr relies on capabilities that count only in this user namespace")
        .with_remedy("run 'sudo sysctl kernel.perf_event_paranoid=1' outside the container, or use 'rr record -n'");
  }
  const bool filtered = pmu != nullptr && pmu->quirk == "seccomp";
  const bool kernel_can =
      filtered ? site.facts.kernel.at_least(6, 10) : site.machine.attempt(Ability::signal_ring_writes) == 0;
  const bool rr_can = site.rr >= events::RrRelease{5, 9};
  if (kernel_can && rr_can) return pass(evidence + ", which is enough for rr 5.9 on this kernel");
  return refusal(kernel_can ? ", which needs rr 5.9"
                 : rr_can   ? ", which needs Linux 6.10"
                            : ", which needs rr 5.9 and Linux 6.10");
}

Finding check_ptrace(const Site& site) {
  const int outcome = site.machine.attempt(Ability::trace);
  if (outcome == 0) return pass("a child can be seized with rr's options");
  const std::string evidence = "PTRACE_SEIZE " + describe_outcome(outcome);
  const int64_t scope = site.facts.kernel.sysctl("yama.ptrace_scope").value_or(0);
  if (scope >= 3 || (scope == 2 && !site.facts.privileges.cap_sys_ptrace)) {
    return fail("ptrace-scope", fmt::format("{}, and kernel.yama.ptrace_scope is {}", evidence, scope));
  }
  return fail(site.facts.privileges.seccomp_filter.value_or(false) ? "seccomp" : "ptrace-denied", evidence);
}

Finding check_seccomp_filters(const Site& site) {
  if (const int outcome = site.machine.attempt(Ability::filter_system_calls); outcome != 0) {
    return fail("no-seccomp-filters", "installing a filter " + describe_outcome(outcome));
  }
  const int outcome = site.machine.attempt(Ability::call_seccomp);
  if (outcome == 0) return pass("a filter can be installed");
  return fail("no-seccomp-filters", "seccomp(2), which tally uses, " + describe_outcome(outcome)).sparing_rr();
}

Finding check_kernel(const Site& site) {
  const host::Kernel& kernel = site.facts.kernel;
  const bool rr_allows_older = site.rr < events::RrRelease{5, 7};
  const bool recent = rr_allows_older ? kernel.at_least(3, 11) : kernel.at_least(4, 7);
  const std::string evidence = "Linux " + kernel.release;
  // `tally run` shows rr the memory map of an older kernel.
  if (is_x86(site) && kernel.at_least(6, 13) && site.rr < events::RrRelease{5, 9} &&
      !read_virtual_pmu(site.machine.source())) {
    return fail("rr-new-kernel", fmt::format("{} maps [vvar_vclock], which {} tries to read", evidence, site.rr_name()))
        .figures("before 6.13", kernel.release);
  }
  return (recent ? pass(evidence) : fail("old-kernel", evidence))
      .figures(rr_allows_older ? "3.11 or later" : "4.7 or later", kernel.release);
}

Finding check_timestamp_trap(const Site& site) {
  const int outcome = site.machine.attempt(Ability::trap_timestamps);
  if (outcome == 0) return pass("reading the timestamp counter can be made to fault");
  // On AArch64, rr only warns.
  return {is_x86(site) ? Status::fail : Status::warn, "no-timestamp-trap", "PR_SET_TSC " + describe_outcome(outcome)};
}

Finding check_cpuid_faulting(const Site& site) {
  if (!is_x86(site)) return skip("it concerns x86 only");
  const int outcome = site.machine.attempt(Ability::trap_cpuid);
  if (outcome == 0) return pass("CPUID can be made to fault");
  return warn("no-cpuid-faulting", "ARCH_SET_CPUID " + describe_outcome(outcome));
}

Finding check_atomics(const Site& site) {
  if (is_x86(site)) return skip("it concerns AArch64 only");
  if (!site.facts.cpu.features.contains("lse")) return fail("no-lse", "HWCAP_ATOMICS is not set");
  return pass("the CPU has LSE atomics; recorded programs must be built to use them");
}

// What must be the same on a machine that replays this one's recordings. `pmucheck compare` shows the differences.
Finding check_portability(const Site& site) {
  const host::Cpu& cpu = site.facts.cpu;
  const events::Core* core = events::core_for_rr(site.group().id, site.rr);
  std::vector<std::string> traits{
      fmt::format("ticks are {}", core != nullptr && core->ticks ? describe_counts(core->ticks->counts) : "unknown")};
  if (cpu.address_bits != 0) traits.push_back(fmt::format("{}-bit addresses", cpu.address_bits));
  if (const auto fpu = site.machine.fpu_traits()) {
    traits.push_back(fmt::format("XCR0 {:#x}", fpu->xcr0));
    traits.push_back("XSAVE layout " + xsave_layout(site.machine.source(), fpu->xcr0));
    traits.push_back(fmt::format("x87 instruction pointer {}, data pointer {}",
                                 fpu->saves_instruction_pointer ? "saved" : "zero",
                                 fpu->saves_data_pointer ? "saved" : "zero"));
  }
  const bool lacks_xsave = is_x86(site) && !(cpu.features.contains("xsave") && cpu.features.contains("xsavec"));
  const std::string summary = join(traits, "; ");
  return (lacks_xsave ? warn("no-xsave", summary) : pass(summary)).figures({}, summary);
}

}  // namespace tally::checks
