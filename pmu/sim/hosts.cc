#include "pmu/sim/hosts.h"

#include <fmt/core.h>

#include <cstring>

#include "core/host/source.h"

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

std::string x86_host(std::string_view vendor, unsigned family, unsigned model, std::string_view name) {
  constexpr uint32_t xsave = 1 << 26, xsavec = 2, address_bits = 48 << 8;
  const unsigned base_family = std::min(family, 0xfU);
  const uint32_t signature = (family - base_family) << 20 | (model >> 4) << 16 | base_family << 8 | (model & 0xf) << 4;
  std::string text = std::string(common_host) + "machine = x86_64\n/sys/bus/event_source/devices/cpu/type = 4\n";
  text += leaf_line(0, 0, {0xd, packed_word(vendor, 0), packed_word(vendor, 2), packed_word(vendor, 1)});
  text += leaf_line(1, 0, {signature, 0, xsave, 0});
  text += leaf_line(0xd, 1, {xsavec}) + leaf_line(0xd, 2, {256, 576});
  text += leaf_line(0x80000000, 0, {0x80000008}) + leaf_line(0x80000008, 0, {address_bits});
  for (uint32_t i = 0; i < 3; ++i) {
    const auto word = [&](size_t index) { return packed_word(name, 4 * i + index); };
    text += leaf_line(0x80000002 + i, 0, {word(0), word(1), word(2), word(3)});
  }
  return text;
}

}  // namespace

std::string intel_host(unsigned model, std::string_view name, bool has_tsx) {
  constexpr uint32_t rtm = 1 << 11;
  return x86_host("GenuineIntel", 6, model, name) + leaf_line(7, 0, {0, has_tsx ? rtm : 0}) +
         "/sys/devices/cpu/freeze_on_smi = 1\n";
}

std::string amd_host(unsigned family, unsigned model, std::string_view name) {
  return x86_host("AuthenticAMD", family, model, name);
}

std::string arm_host(unsigned part, unsigned small_part) {
  std::string text = std::string(common_host) + R"(machine = aarch64
hwcap = 0x100
/sys/bus/event_source/devices/armv8_pmuv3_0/type = 8
/sys/bus/event_source/devices/armv8_pmuv3_0/cpus = 0-3
)";
  for (int cpu = 0; cpu < 4; ++cpu) {
    text += fmt::format("/sys/devices/system/cpu/cpu{}/regs/identification/midr_el1 = {:#x}\n", cpu,
                        0x410f0000 | (cpu >= 2 && small_part != 0 ? small_part : part) << 4);
  }
  return text;
}

std::string hybrid_host() {
  constexpr uint32_t hybrid = 1 << 15;
  return intel_host(0x97, "Intel Core i5 (Alder Lake)") + leaf_line(7, 0, {0, 0, 0, hybrid}) + R"(
/sys/devices/cpu = <absent>
/sys/bus/event_source/devices/cpu = <absent>
/sys/bus/event_source/devices/cpu_core/type = 4
/sys/bus/event_source/devices/cpu_core/cpus = 0-1
/sys/bus/event_source/devices/cpu_atom/type = 10
/sys/bus/event_source/devices/cpu_atom/cpus = 2-3
)";
}

std::string guest_of(const std::string& host, std::string_view signature) {
  host::CpuidLeaf basic = host::RecordedSource(host).cpuid(1, 0);
  basic.ecx |= 1U << 31;
  return host + leaf_line(1, 0, basic) +
         leaf_line(0x40000000, 0, {0, packed_word(signature, 0), packed_word(signature, 1), packed_word(signature, 2)});
}

}  // namespace tally::pmu::sim
