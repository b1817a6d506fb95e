// Faults that are too rare to catch in a short run, or that are settings.

#include <fmt/core.h>

#include "core/text.h"
#include "virt-checks/checks/checks.h"
#include "virt-checks/rr_version.h"

namespace tally::checks {

Finding check_errata(const Site& site) {
  const events::Core* core = site.cpu_entry().core();
  if (core == nullptr) return skip("this core is not in the table");
  if (site.asked.counts == events::Portable::instructions) return skip("they concern branch events");
  if (core->has_trait("overcounts")) return fail("unreliable-core", "this is a " + core->name);
  if (core->has_trait("erratum")) return warn("cpu-erratum", "this is a " + core->name);
  return pass(fmt::format("none is known for {}", core->name));
}

Finding check_freeze_on_smi(const Site& site) {
  if (!site.has_trait("smi")) return skip("this core's firmware does not run in user mode");
  const auto& pmu = site.group().pmu;
  const std::string path = fmt::format("/sys/devices/{}/freeze_on_smi", pmu ? pmu->name : "cpu");
  const std::optional<int64_t> setting = site.machine.source().read_number(path);
  if (!setting) return skip("there is no " + path);
  if (*setting != 0) return pass(path + " is 1");
  // Releases up to 5.9 only warn.
  const bool fatal = !site.rr_version.empty() && rr_is_at_least(site.rr_version, events::rr_unreleased);
  return Finding{fatal ? Status::fail : Status::warn, "smi-leak", path + " is 0"}.figures(uint64_t{1}, uint64_t{0});
}

Finding check_nmi_watchdog(const Site& site) {
  const auto setting = site.facts.kernel.sysctl("nmi_watchdog");
  if (!setting) return skip("the kernel shows no such setting");
  return *setting == 0 ? pass("it is off") : warn("nmi-watchdog", "kernel.nmi_watchdog is 1");
}

Finding check_hybrid(const Site& site) {
  const host::Cpu& cpu = site.facts.cpu;
  if (cpu.groups.size() == 1) {
    if (!cpu.features.contains("hybrid")) return pass("every core is of one kind");
    return warn("hybrid", "CPUID says hybrid, and the kernel shows one kind of core");
  }
  std::vector<std::string> kinds;
  for (const host::CoreGroup& group : cpu.groups) {
    const events::Core* core = events::look_up_cpu(group.id).core();
    kinds.push_back(
        fmt::format("{} on CPUs {}", core != nullptr ? core->name : to_string(group.id), format_cpu_list(group.cpus)));
  }
  return warn("hybrid", join(kinds, "; "));
}

}  // namespace tally::checks
