// The processor, its kinds of core, and the PMUs that the kernel offers for them.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/host/source.h"

namespace tally::host {

struct CpuId {
  std::string vendor;   // "intel", "amd", "arm" (any AArch64 core), or the CPUID string of another
  unsigned family = 0;  // on Arm, the implementer
  unsigned model = 0;   // on Arm, the part
  std::string variety;  // "atom" or "lowpower" for the small cores of an Intel hybrid; otherwise empty

  bool operator==(const CpuId&) const = default;
};

// "intel-6-97", "intel-6-97-atom", "amd-1a-2" or "arm-41-d0c": the numbers are hexadecimal.
std::string to_string(const CpuId& id);
std::optional<CpuId> parse_cpu_id(std::string_view text);

// A folder of /sys/bus/event_source/devices.
struct Pmu {
  std::string name;
  uint32_t type = 0;
  bool is_core = false;   // it counts what CPU cores do
  std::vector<int> cpus;  // those that it covers; empty for all

  bool covers(int cpu) const;
};

// The online CPUs that have one kind of core.
struct CoreGroup {
  CpuId id;
  std::vector<int> cpus;
  std::optional<Pmu> pmu;

  // Intel's setting that stops counters while firmware runs.
  std::string freeze_on_smi_path() const { return "/sys/devices/" + (pmu ? pmu->name : "cpu") + "/freeze_on_smi"; }
};

struct Cpu {
  std::string architecture;  // "x86_64" or "aarch64"
  std::string name;          // the brand string, which Arm CPUs do not have
  unsigned stepping = 0;
  // Those of avx2, avx512f, hle, hybrid, lse, rtm, umask2, xsave and xsavec that it has.
  std::set<std::string> features;
  unsigned x86_level = 0;     // the N of x86-64-vN, up to 3; 0 on Arm
  unsigned address_bits = 0;  // of a virtual address; 0 if unknown
  std::vector<int> online;
  std::vector<int> allowed;       // by this thread's affinity
  std::vector<CoreGroup> groups;  // never empty, and in the order of their first CPUs

  const CoreGroup& group_of(int cpu) const;
  // The CPUs of a group that this thread may use.
  std::vector<int> allowed_in(const CoreGroup& group) const;
};

std::vector<Pmu> read_pmus(const Source& source = this_machine());
// Those that sysfs lists, and those that this thread may use: a container's list may be made up, as under LXCFS.
std::vector<int> read_online_cpus(const Source& source = this_machine());
Cpu read_cpu(const Source& source = this_machine());

}  // namespace tally::host
