#include "core/host/facts.h"
#include "core/json.h"
#include "core/text.h"

namespace tally::host {
namespace {

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json cpu_json(const Cpu& cpu) {
  Json groups = Json::array();
  for (const CoreGroup& group : cpu.groups) {
    groups.push_back({{"id", to_string(group.id)},
                      {"cpus", format_cpu_list(group.cpus)},
                      {"pmu", text_or_null(group.pmu ? group.pmu->name : "")}});
  }
  const CpuId& id = cpu.groups.front().id;
  return {{"architecture", cpu.architecture},
          {"name", text_or_null(cpu.name)},
          {"vendor", id.vendor},
          {"family", id.family},
          {"model", id.model},
          {"stepping", cpu.stepping},
          {"features", cpu.features},
          {"online", format_cpu_list(cpu.online)},
          {"allowed", format_cpu_list(cpu.allowed)},
          {"cores", std::move(groups)}};
}

Json privileges_json(const Privileges& privileges) {
  return {{"seccomp_filter", privileges.seccomp_filter ? Json(*privileges.seccomp_filter) : Json()},
          {"user_namespace", privileges.user_namespace},
          {"cap_sys_admin", privileges.cap_sys_admin},
          {"cap_sys_ptrace", privileges.cap_sys_ptrace},
          {"cap_perfmon", privileges.cap_perfmon}};
}

}  // namespace

Json to_json(const Facts& facts) {
  Json pmus = Json::array();
  for (const Pmu& pmu : facts.pmus) pmus.push_back(pmu.name);
  return {
      {"cpu", cpu_json(facts.cpu)},
      {"hypervisor",
       {{"name", facts.hypervisor.id()},
        {"version", text_or_null(facts.hypervisor.version)},
        {"evidence", text_or_null(facts.hypervisor.evidence)}}},
      {"cloud", {{"name", text_or_null(facts.cloud.name)}, {"instance_type", text_or_null(facts.cloud.instance_type)}}},
      {"container", text_or_null(facts.container)},
      {"kernel", {{"release", facts.kernel.release}, {"sysctls", facts.kernel.sysctls}}},
      {"privileges", privileges_json(facts.privileges)},
      {"pmus", std::move(pmus)}};
}

}  // namespace tally::host
