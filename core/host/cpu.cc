#include "core/host/cpu.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.h"

namespace tally::host {
namespace {

constexpr std::string_view pmu_root = "/sys/bus/event_source/devices";

constexpr unsigned bit_field(uint64_t value, unsigned low, unsigned width) {
  return static_cast<unsigned>((value >> low) & ((uint64_t{1} << width) - 1));
}

std::vector<int> read_cpu_list(const Source& source, const std::string& path) {
  return parse_cpu_list(source.read_line(path)).value_or(std::vector<int>{});
}

// Core PMUs are "cpu", or have a "cpus" file; uncore ones have "cpumask" instead.
std::optional<Pmu> read_pmu(const Source& source, const std::string& name, bool core_only) {
  const std::string folder = fmt::format("{}/{}", pmu_root, name);
  std::vector<int> cpus = read_cpu_list(source, folder + "/cpus");
  const bool is_core = name == "cpu" || !cpus.empty();
  if (core_only && !is_core) return std::nullopt;
  const auto type = source.read_number(folder + "/type");
  if (!type) return std::nullopt;
  return Pmu{name, static_cast<uint32_t>(*type), is_core, std::move(cpus)};
}

std::vector<Pmu> read_some_pmus(const Source& source, bool core_only) {
  std::vector<Pmu> pmus;
  for (const std::string& name : source.list(std::string(pmu_root))) {
    if (auto pmu = read_pmu(source, name, core_only)) pmus.push_back(std::move(*pmu));
  }
  return pmus;
}

std::string read_brand(const Source& source) {
  std::string brand;
  for (uint32_t leaf = 0x80000002; leaf <= 0x80000004; ++leaf) {
    const CpuidLeaf part = source.cpuid(leaf, 0);
    brand += cpuid_text({part.eax, part.ebx, part.ecx, part.edx});
  }
  return std::string(trim(brand));
}

void read_x86_features(const Source& source, uint32_t last_leaf, const CpuidLeaf& basic, Cpu& cpu) {
  // Intel answers a leaf that it lacks with another one, not with zeros.
  const auto leaf = [&](uint32_t number, uint32_t subleaf) {
    return number <= last_leaf ? source.cpuid(number, subleaf) : CpuidLeaf{};
  };
  const auto note = [&](const char* name, uint32_t bits, unsigned position) {
    if (bit_field(bits, position, 1) != 0) cpu.features.insert(name);
  };
  const CpuidLeaf extended = leaf(7, 0);
  note("xsave", basic.ecx, 26);
  note("hle", extended.ebx, 4);
  note("avx2", extended.ebx, 5);
  note("rtm", extended.ebx, 11);
  note("avx512f", extended.ebx, 16);
  note("hybrid", extended.edx, 15);
  note("xsavec", leaf(0xd, 1).eax, 1);
  note("umask2", leaf(0x23, 0).ebx, 0);
}

// By the lists of the x86-64 psABI.
unsigned read_x86_level(const Source& source, uint32_t last_leaf, const CpuidLeaf& basic) {
  const auto has = [](uint32_t word, std::initializer_list<unsigned> bits) {
    return std::ranges::all_of(bits, [&](unsigned bit) { return bit_field(word, bit, 1) != 0; });
  };
  const uint32_t extended = source.cpuid(0x80000001, 0).ecx;
  // SSE3, SSSE3, CMPXCHG16B, SSE4.1, SSE4.2 and POPCNT; LAHF.
  if (!has(basic.ecx, {0, 9, 13, 19, 20, 23}) || !has(extended, {0})) return 1;
  // FMA, MOVBE, XSAVE, OSXSAVE, AVX and F16C; LZCNT; BMI1, AVX2 and BMI2.
  const bool v3 = has(basic.ecx, {12, 22, 26, 27, 28, 29}) && has(extended, {5}) && last_leaf >= 7 &&
                  has(source.cpuid(7, 0).ebx, {3, 5, 8});
  return v3 ? 3 : 2;
}

CpuId read_x86(const Source& source, Cpu& cpu) {
  const CpuidLeaf first = source.cpuid(0, 0);
  const CpuidLeaf basic = source.cpuid(1, 0);
  CpuId id{cpuid_text({first.ebx, first.edx, first.ecx}), bit_field(basic.eax, 8, 4), bit_field(basic.eax, 4, 4), {}};
  if (id.vendor == "GenuineIntel") id.vendor = "intel";
  if (id.vendor == "AuthenticAMD") id.vendor = "amd";
  if (id.family >= 6) id.model |= bit_field(basic.eax, 16, 4) << 4;
  if (id.family == 0xf) id.family += bit_field(basic.eax, 20, 8);
  cpu.stepping = bit_field(basic.eax, 0, 4);
  read_x86_features(source, first.eax, basic, cpu);
  cpu.x86_level = read_x86_level(source, first.eax, basic);
  const uint32_t last_extended = source.cpuid(0x80000000, 0).eax;
  if (last_extended >= 0x80000004) cpu.name = read_brand(source);
  if (last_extended >= 0x80000008) cpu.address_bits = bit_field(source.cpuid(0x80000008, 0).eax, 8, 8);
  return id;
}

CpuId read_arm_id(const Source& source, int number) {
  const std::string path = fmt::format("/sys/devices/system/cpu/cpu{}/regs/identification/midr_el1", number);
  if (const auto midr = parse_unsigned(source.read_line(path))) {
    return {"arm", bit_field(*midr, 24, 8), bit_field(*midr, 4, 12), {}};
  }
  const std::string text = source.read("/proc/cpuinfo").value_or("");
  const size_t start = text.find(fmt::format("processor\t: {}\n", number));
  const auto field = [&](std::string_view name) {
    const auto value = find_field(std::string_view(text).substr(std::min(start, text.size())), name);
    return static_cast<unsigned>(parse_unsigned(value.value_or("")).value_or(0));
  };
  return {"arm", field("CPU implementer"), field("CPU part"), {}};
}

void add_to_group(Cpu& cpu, int number, CpuId id, const std::vector<Pmu>& pmus) {
  const auto pmu = std::ranges::find_if(pmus, [&](const Pmu& each) { return each.covers(number); });
  if (pmu != pmus.end() && (pmu->name == "cpu_atom" || pmu->name == "cpu_lowpower")) id.variety = pmu->name.substr(4);
  auto group = std::ranges::find(cpu.groups, id, &CoreGroup::id);
  if (group == cpu.groups.end()) {
    group = cpu.groups.insert(group, {std::move(id), {}, pmu == pmus.end() ? std::nullopt : std::optional(*pmu)});
  }
  group->cpus.push_back(number);
}

}  // namespace

std::string to_string(const CpuId& id) {
  return fmt::format("{}-{:x}-{:x}{}{}", id.vendor, id.family, id.model, id.variety.empty() ? "" : "-", id.variety);
}

std::optional<CpuId> parse_cpu_id(std::string_view text) {
  const std::vector<std::string_view> parts = split(text, '-');
  if (parts.size() != 3 && parts.size() != 4) return std::nullopt;
  const auto family = parse_unsigned(parts[1], 16);
  const auto model = parse_unsigned(parts[2], 16);
  if (!family || !model || *family > 0xfff || *model > 0xfff) return std::nullopt;
  return CpuId{to_lower(parts[0]), static_cast<unsigned>(*family), static_cast<unsigned>(*model),
               parts.size() == 4 ? to_lower(parts[3]) : ""};
}

bool Pmu::covers(int cpu) const { return cpus.empty() || std::ranges::binary_search(cpus, cpu); }

std::vector<int> Cpu::allowed_in(const CoreGroup& group) const {
  std::vector<int> cpus;
  std::ranges::set_intersection(group.cpus, allowed, std::back_inserter(cpus));
  return cpus;
}

const CoreGroup& Cpu::group_of(int cpu) const {
  const auto found =
      std::ranges::find_if(groups, [&](const CoreGroup& group) { return std::ranges::binary_search(group.cpus, cpu); });
  return found == groups.end() ? groups.front() : *found;
}

std::vector<Pmu> read_pmus(const Source& source) { return read_some_pmus(source, false); }

std::vector<int> read_online_cpus(const Source& source) {
  std::vector<int> cpus;
  std::ranges::set_union(read_cpu_list(source, "/sys/devices/system/cpu/online"), source.system().allowed_cpus,
                         std::back_inserter(cpus));
  return cpus;
}

Cpu read_cpu(const Source& source) {
  constexpr unsigned hwcap_atomics = 8;
  const System system = source.system();
  Cpu cpu;
  cpu.architecture = system.machine;
  cpu.allowed = system.allowed_cpus.empty() ? std::vector<int>{0} : system.allowed_cpus;
  cpu.online = read_online_cpus(source);
  if (cpu.online.empty()) cpu.online = cpu.allowed;

  const bool is_arm = system.machine == "aarch64";
  const CpuId x86_id = is_arm ? CpuId{} : read_x86(source, cpu);
  if (is_arm && bit_field(system.hardware_capabilities, hwcap_atomics, 1) != 0) cpu.features.insert("lse");
  const std::vector<Pmu> pmus = read_some_pmus(source, true);
  for (const int number : cpu.online) add_to_group(cpu, number, is_arm ? read_arm_id(source, number) : x86_id, pmus);
  return cpu;
}

}  // namespace tally::host
