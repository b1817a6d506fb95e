// Faults that are too rare to catch in a short run, or that are settings.

#include <fmt/core.h>

#include "core/text.h"
#include "virt-checks/checks/checks.h"

namespace tally::checks {

Finding check_errata(const Site& site) {
  const events::Core* core = site.cpu_entry().core();
  if (core == nullptr) return skip("this core is not in the table");
  if (site.asked.counts == events::Portable::instructions) return skip("they concern branch events");
  if (core->has_trait("overcounts")) return fail("unreliable-core", "this is a " + core->name);
  if (core->has_trait("erratum")) return warn("cpu-erratum", "this is a " + core->name);
  return pass(fmt::format("none is known for {}", core->name));
}

// rr reads the file of the PMU named "cpu", which a hybrid does not have. Releases up to 5.9 at most warn, and
// master refuses to start.
Finding check_freeze_on_smi(const Site& site) {
  const events::Core* believed = events::core_for_rr(site.group().id, site.rr);
  const bool rr_asks = believed != nullptr && believed->has_trait("smi");
  if (!site.has_trait("smi") && !rr_asks) return skip("this core's firmware does not run in user mode");
  const std::string path = site.group().freeze_on_smi_path();
  const std::optional<int64_t> setting = site.machine.source().read_number(path);
  if (!setting) return skip("there is no " + path);
  if (*setting != 0) return pass(path + " is 1");
  Finding finding = warn("smi-leak", path + " is 0").figures(uint64_t{1}, uint64_t{0});
  if (!rr_asks || !path.starts_with("/sys/devices/cpu/")) {
    finding.evidence += ", and rr does not look there";
  } else if (site.rr < events::rr_master) {
    finding.evidence += fmt::format("; {} runs, but rr's development branch refuses to start", site.rr_name());
  } else {
    finding.status = Status::fail;
    finding.evidence += fmt::format(", so {} refuses to start", site.rr_name());
  }
  // A guest's kernel has the setting too, and that is the one that rr reads.
  finding.who = "administrator";
  return std::move(finding).with_remedy(fmt::format("run 'echo 1 | sudo tee {}', at each boot", path));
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

Finding check_speclockmap_by_table(const Site& site) {
  if (!site.has_trait("speclockmap")) return skip("it concerns AMD Zen only");
  return warn("speclockmap", "every Zen does so until it is turned off, which takes root on the host");
}

Finding check_hybrid_by_table(const Site& site) {
  if (site.facts.cpu.groups.size() > 1) return check_hybrid(site);
  host::CpuId small = site.group().id;
  small.variety = "atom";
  const events::Core* core = events::look_up_cpu(small).core();
  if (core == nullptr) return skip("no small cores are known for this model");
  return warn("hybrid",
              fmt::format("most CPUs of this model also have {} cores, whose id is {}", core->name, to_string(small)))
      .with_remedy("with rr 5.9 or older, use taskset to stay on the large cores");
}

}  // namespace tally::checks
