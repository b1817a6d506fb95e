#include <algorithm>

#include "core/error.h"
#include "core/text.h"
#include "virt-checks/checks/checks.h"
#include "virt-checks/gauge.h"
#include "virt-checks/rr_version.h"

namespace tally::checks {
namespace {

using pmu::counters::Ability;

bool is_x86(const Site& site) { return site.facts.cpu.architecture == "x86_64"; }

std::string describe_outcome(int outcome) {
  return outcome == pmu::counters::no_effect ? "is accepted, and has no effect" : "gives " + errno_name(outcome);
}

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

// On AArch64, rr looks at every core when it starts, and gives up at one that it does not know.
std::optional<Finding> find_stranger(const Site& site) {
  if (is_x86(site)) return std::nullopt;
  for (const host::CoreGroup& group : site.facts.cpu.groups) {
    const events::CpuEntry entry = events::look_up_cpu(group.id);
    const bool known = entry.rr != nullptr;
    if (known && (site.rr_version.empty() || rr_is_at_least(site.rr_version, entry.rr_release))) continue;
    return fail(known ? "rr-too-old" : "unknown-cpu",
                fmt::format("rr does not know the {} of CPUs {}, and so refuses the whole machine",
                            known ? entry.rr->name : to_string(group.id), format_cpu_list(group.cpus)));
  }
  return std::nullopt;
}

}  // namespace

Finding check_rr_cpu(const Site& site) {
  const events::CpuEntry entry = site.cpu_entry();
  const std::string id = to_string(site.group().id);
  if (entry.rr == nullptr) {
    const std::string name = entry.chip != nullptr ? fmt::format("{} ({})", entry.chip->name, id) : id;
    const Finding* counting = site.finding_of("mixed-branches");
    const bool found = counting != nullptr && counting->status == Status::pass && counting->event.starts_with("ticks");
    return fail("unknown-cpu", found ? fmt::format("{} is untested; {} counts exactly on it", name, counting->event)
                                     : name + " is untested, and no tick event was confirmed on it")
        .figures("a CPU that rr knows", "untested");
  }
  const std::string name = fmt::format("{} ({})", entry.core()->name, id);
  if (!entry.rr->ticks) return fail("unsupported-cpu", name + " has no event that rr trusts");

  const bool unreleased = entry.rr_release == events::rr_unreleased;
  const std::string needed = unreleased ? "an rr newer than 5.9.0" : fmt::format("rr {} or later", entry.rr_release);
  const bool version_known = !site.rr_version.empty();
  const std::string evidence =
      fmt::format("{} needs {}{}", name, needed, version_known ? "; this is rr " + site.rr_version : "");
  Finding finding = pass(evidence);
  if (version_known && !rr_is_at_least(site.rr_version, entry.rr_release)) finding = fail("rr-too-old", evidence);
  if (!version_known && unreleased) finding = warn("rr-too-old", evidence);
  if (finding.status != Status::pass) finding.remedy = "install " + needed;
  if (auto stranger = finding.status != Status::fail ? find_stranger(site) : std::nullopt) return *stranger;
  return std::move(finding).figures(needed, version_known ? Figure("rr " + site.rr_version) : Figure());
}

Finding check_rr_event(const Site& site) {
  if (!site.asked_for_ticks) return skip("the checks measured another event than rr's").unsure();
  const events::CpuEntry entry = site.cpu_entry();
  if (entry.rr == nullptr || !entry.rr->ticks) return skip("rr has no event for this CPU");
  if (entry.rr->ticks == entry.core()->ticks) return pass("rr uses " + site.asked.name);
  const Subject theirs = tick_subject(*entry.rr->ticks, site.group());
  const std::string evidence =
      fmt::format("rr takes this {} for {}, and uses {}", entry.core()->name, entry.rr->name, theirs.name);
  Gauge gauge(site, theirs);
  if (gauge.refusal() != 0) return fail("rr-mistakes-cpu", evidence + ", which does not open");
  const Trial trial = gauge.run(probes::mixed, 10'000);
  Finding finding = trial.error() == 0 ? warn("rr-mistakes-cpu", evidence) : fail("rr-mistakes-cpu", evidence);
  return gauge.credit(std::move(finding).figures(trial.expected, trial.observed));
}

// rr's ticks need only level 2. Its fast path for system calls must also hear of context switches.
Finding check_paranoid(const Site& site) {
  const Finding* pmu = site.finding_of("pmu");
  if (pmu != nullptr && (pmu->observed == Figure("absent") || pmu->quirk == "paranoid")) {
    return blocked_by("pmu");
  }
  const auto level = site.facts.kernel.sysctl("perf_event_paranoid");
  const std::string evidence = "kernel.perf_event_paranoid is " + (level ? std::to_string(*level) : "unknown");
  if (site.facts.privileges.overrides_paranoid()) return pass(evidence + ", and this user's capabilities override it");
  if (level && *level <= 1) return pass(evidence);

  const bool filtered = pmu != nullptr && pmu->quirk == "seccomp";
  const bool kernel_can =
      filtered ? site.facts.kernel.at_least(6, 10) : site.machine.attempt(Ability::signal_ring_writes) == 0;
  const bool rr_can = site.rr_version.empty() || rr_is_at_least(site.rr_version, "5.9");
  if (kernel_can && rr_can) return pass(evidence + ", which is enough for rr 5.9 on this kernel");
  if (!level) return skip(evidence + ", for want of /proc").unsure();
  return fail("rr-paranoid", evidence + (kernel_can ? ", which needs rr 5.9" : ", which needs Linux 6.10"))
      .figures("1 or less", std::to_string(*level));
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
  const int outcome = site.machine.attempt(Ability::filter_system_calls);
  if (outcome == 0) return pass("a filter can be installed");
  return fail("no-seccomp-filters", "installing a filter " + describe_outcome(outcome));
}

Finding check_kernel(const Site& site) {
  const host::Kernel& kernel = site.facts.kernel;
  const bool rr_allows_older = !site.rr_version.empty() && !rr_is_at_least(site.rr_version, "5.7");
  const bool recent = rr_allows_older ? kernel.at_least(3, 11) : kernel.at_least(4, 7);
  const std::string evidence = "Linux " + kernel.release;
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
  const events::Core* core = site.cpu_entry().rr;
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
