#include "pmu/sim/hosts.h"

#include <fmt/core.h>

#include <cstring>

#include "core/host/facts.h"
#include "events/cpu_table.h"

namespace tally::pmu::sim {
namespace {

constexpr std::string_view common_host = R"(
release = 6.12.0
allowed_cpus = 0-3
/sys/devices/system/cpu/online = 0-3
/sys/bus/event_source/devices/software/type = 1
/proc/sys/kernel/perf_event_paranoid = 1
/proc/sys/kernel/perf_event_max_sample_rate = 100000
/proc/sys/kernel/nmi_watchdog = 0
/proc/sys/kernel/yama/ptrace_scope = 1
/proc/self/status = CapEff: 0\nSeccomp: 0
)";

// Characters 4 * index and on, as CPUID packs them.
uint32_t packed_word(std::string_view text, size_t index) {
  uint32_t word = 0;
  if (4 * index < text.size()) std::memcpy(&word, &text[4 * index], std::min<size_t>(4, text.size() - 4 * index));
  return word;
}

std::string leaf_line(uint32_t leaf, uint32_t subleaf, const host::CpuidLeaf& value) {
  return fmt::format("cpuid {} {} = {} {} {} {}\n", leaf, subleaf, value.eax, value.ebx, value.ecx, value.edx);
}

// CPUID.1:ECX and CPUID.7:EBX of a CPU that has all of x86-64-v3.
constexpr uint32_t v3_basic_features = 0x3cd83201, v3_extended_features = 0x128;

std::string pmu_lines(std::string_view name, int type, std::string_view cpus = {}) {
  const std::string folder = fmt::format("/sys/bus/event_source/devices/{}", name);
  return fmt::format("{}/type = {}\n", folder, type) +
         (cpus.empty() ? "" : fmt::format("{}/cpus = {}\n", folder, cpus));
}

std::string x86_cpu(std::string_view vendor, unsigned family, unsigned model, std::string_view name) {
  constexpr uint32_t xsavec = 2, lahf_and_lzcnt = 0x21, address_bits = 48 << 8;
  const unsigned base_family = std::min(family, 0xfU);
  const uint32_t signature = (family - base_family) << 20 | (model >> 4) << 16 | base_family << 8 | (model & 0xf) << 4;
  std::string text = "machine = x86_64\n" + pmu_lines("cpu", 4);
  text += leaf_line(0, 0, {0xd, packed_word(vendor, 0), packed_word(vendor, 2), packed_word(vendor, 1)});
  text += leaf_line(1, 0, {signature, 0, v3_basic_features, 0}) + leaf_line(7, 0, {0, v3_extended_features});
  text += leaf_line(0xd, 1, {xsavec}) + leaf_line(0xd, 2, {256, 576});
  text += leaf_line(0x80000000, 0, {0x80000008}) + leaf_line(0x80000001, 0, {0, 0, lahf_and_lzcnt});
  text += leaf_line(0x80000008, 0, {address_bits});
  for (uint32_t i = 0; i < 3; ++i) {
    const auto word = [&](size_t index) { return packed_word(name, 4 * i + index); };
    text += leaf_line(0x80000002 + i, 0, {word(0), word(1), word(2), word(3)});
  }
  return text;
}

// A hybrid has no /sys/devices/cpu. Each of its PMUs shows the one setting of freeze_on_smi.
std::string small_cores(std::string_view variety) {
  constexpr uint32_t hybrid = 1 << 15;
  return leaf_line(7, 0, {0, v3_extended_features, 0, hybrid}) +
         "/sys/devices/cpu = <absent>\n/sys/bus/event_source/devices/cpu = <absent>\n" +
         pmu_lines("cpu_core", 4, "0-1") + pmu_lines(fmt::format("cpu_{}", variety), 10, "2-3") +
         fmt::format("/sys/devices/cpu_core/freeze_on_smi = 1\n/sys/devices/cpu_{}/freeze_on_smi = 1\n", variety);
}

std::string arm_cpu(unsigned implementer, unsigned part, unsigned small_part) {
  const events::Core* core = events::look_up_cpu({"arm", implementer, part}).core();
  std::string text = "machine = aarch64\nhwcap = 0x100\n" +
                     pmu_lines(core != nullptr && !core->rr_pmu.empty() ? core->rr_pmu : "armv8_pmuv3_0", 8, "0-3");
  for (int cpu = 0; cpu < 4; ++cpu) {
    text += fmt::format("/sys/devices/system/cpu/cpu{}/regs/identification/midr_el1 = {:#x}\n", cpu,
                        implementer << 24 | 0xf0000 | (cpu >= 2 && small_part != 0 ? small_part : part) << 4);
  }
  return text;
}

std::string hypervisor_bit(const std::string& host) {
  host::CpuidLeaf basic = host::RecordedSource(host).cpuid(1, 0);
  basic.ecx |= 1U << 31;
  return leaf_line(1, 0, basic);
}

}  // namespace

std::string intel_host(unsigned model, std::string_view name, bool has_tsx) {
  constexpr uint32_t rtm = 1 << 11;
  return std::string(common_host) + x86_cpu("GenuineIntel", 6, model, name) +
         leaf_line(7, 0, {0, v3_extended_features | (has_tsx ? rtm : 0)}) + "/sys/devices/cpu/freeze_on_smi = 1\n";
}

std::string amd_host(unsigned family, unsigned model, std::string_view name) {
  return std::string(common_host) + x86_cpu("AuthenticAMD", family, model, name);
}

std::string arm_host(unsigned part, unsigned small_part) {
  constexpr unsigned arm_limited = 0x41;
  return std::string(common_host) + arm_cpu(arm_limited, part, small_part);
}

std::string hybrid_host() { return intel_host(0x97, "Intel Core i5 (Alder Lake)") + small_cores("atom"); }

std::string guest_of(const std::string& host, std::string_view signature) {
  return host + hypervisor_bit(host) +
         leaf_line(0x40000000, 0, {0, packed_word(signature, 0), packed_word(signature, 1), packed_word(signature, 2)});
}

std::string with_cpu(const std::string& host, const host::CpuId& id) {
  const host::Facts before = host::read_facts(host::RecordedSource(host));
  std::string text = host + "\n";
  const auto remove_core_pmus = [&] {
    for (const host::Pmu& pmu : host::read_pmus(host::RecordedSource(text))) {
      if (pmu.is_core) text += fmt::format("/sys/bus/event_source/devices/{} = <absent>\n", pmu.name);
    }
  };
  remove_core_pmus();
  if (id.vendor == "arm") {
    text += arm_cpu(id.family, id.model, 0);
  } else {
    text += x86_cpu(id.vendor == "intel" ? "GenuineIntel" : "AuthenticAMD", id.family, id.model, "");
    if (before.hypervisor.present()) text += hypervisor_bit(text);
    const bool stays_hybrid = before.cpu.features.contains("hybrid") &&
                              events::look_up_cpu({id.vendor, id.family, id.model, "atom"}).core() != nullptr;
    if (!id.variety.empty() || stays_hybrid) text += small_cores(id.variety.empty() ? "atom" : id.variety);
  }
  if (!before.has_core_pmu()) remove_core_pmus();
  return text;
}

std::string sysctl_line(std::string_view name, int value) {
  return fmt::format("/proc/sys/kernel/{} = {}\n", name, value);
}

std::string dmi_lines(std::string_view vendor, std::string_view product) {
  return fmt::format("/sys/class/dmi/id/sys_vendor = {}\n/sys/class/dmi/id/product_name = {}\n", vendor, product);
}

}  // namespace tally::pmu::sim
