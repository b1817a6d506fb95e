#include "core/host/facts.h"

#include <fmt/core.h>
#include <linux/capability.h>

#include <algorithm>

#include "core/text.h"

namespace tally::host {

bool Kernel::at_least(unsigned major, unsigned minor) const {
  const std::string_view numbers = std::string_view(release).substr(0, release.find_first_not_of("0123456789."));
  const std::vector<std::string_view> parts = split(numbers, '.');
  const auto part = [&](size_t i) { return i < parts.size() ? parse_unsigned(parts[i], 10).value_or(0) : 0; };
  return part(0) > major || (part(0) == major && part(1) >= minor);
}

std::optional<int64_t> Kernel::sysctl(const std::string& name) const {
  const auto found = sysctls.find(name);
  if (found == sysctls.end()) return std::nullopt;
  return found->second;
}

bool Facts::has_core_pmu() const { return std::ranges::any_of(pmus, &Pmu::is_core); }

Kernel read_kernel(const Source& source) {
  Kernel kernel{source.system().release, source.read_line("/proc/sys/kernel/random/boot_id"), {}};
  for (const char* name : {"perf_event_paranoid", "perf_event_max_sample_rate", "perf_cpu_time_max_percent",
                           "perf_event_mlock_kb", "perf_user_access", "nmi_watchdog", "yama.ptrace_scope"}) {
    std::string path = fmt::format("/proc/sys/kernel/{}", name);
    std::ranges::replace(path, '.', '/');
    if (const auto value = source.read_number(path)) kernel.sysctls[name] = *value;
  }
  const std::string lockdown = source.read_line("/sys/kernel/security/lockdown");
  kernel.locked_down = !lockdown.empty() && !lockdown.starts_with("[none]");
  return kernel;
}

Privileges read_privileges(const Source& source) {
  const std::string status = source.read("/proc/self/status").value_or("");
  const uint64_t effective = parse_unsigned(find_field(status, "CapEff").value_or(""), 16).value_or(0);
  const auto has = [&](unsigned capability) { return ((effective >> capability) & 1) != 0; };
  const std::string uid_map = source.read_line("/proc/self/uid_map");

  Privileges privileges;
  if (const auto mode = find_field(status, "Seccomp")) privileges.seccomp_filter = *mode != "0";
  privileges.user_namespace = !uid_map.empty() && !uid_map.ends_with(" 4294967295");
  privileges.cap_sys_admin = has(CAP_SYS_ADMIN);
  privileges.cap_sys_ptrace = has(CAP_SYS_PTRACE);
  privileges.cap_perfmon = has(CAP_PERFMON);
  return privileges;
}

Facts read_facts(const Source& source) {
  return {read_cpu(source),    read_hypervisor(source), read_cloud(source), read_container(source),
          read_kernel(source), read_privileges(source), read_pmus(source),  has_qemu_firmware(source)};
}

std::map<std::string, std::string> to_key_values(const Facts& facts) {
  std::vector<std::string> ids;
  std::vector<std::string> pmus;
  for (const CoreGroup& group : facts.cpu.groups) {
    ids.push_back(to_string(group.id));
    if (group.pmu) pmus.push_back(group.pmu->name);
  }
  std::map<std::string, std::string> values{
      {"architecture", facts.cpu.architecture},
      {"cpu", facts.cpu.name.empty() ? join(ids, ",") : facts.cpu.name},
      {"cpu_id", join(ids, ",")},
      {"cpus", format_cpu_list(facts.cpu.online)},
      {"pmu", pmus.empty() ? "none" : join(pmus, ",")},
      {"hypervisor", std::string(facts.hypervisor.id())},
      {"cloud", facts.cloud.name},
      {"instance_type", facts.cloud.instance_type},
      {"container", facts.container},
      {"kernel", facts.kernel.release},
  };
  if (const auto level = facts.kernel.sysctl("perf_event_paranoid")) {
    values["perf_event_paranoid"] = std::to_string(*level);
  }
  std::erase_if(values, [](const auto& entry) { return entry.second.empty(); });
  return values;
}

}  // namespace tally::host
