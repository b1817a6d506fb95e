// Which hardware event is the clock ("ticks") on each CPU, from events/data/cpus.txt. What rr takes a CPU for is kept
// apart from what the chip is, because the two differ for some models.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/host/cpu.h"
#include "events/event.h"
#include "events/rr_release.h"

namespace tally::events {

// A way to count ticks on a core PMU.
struct TickEvent {
  uint64_t config = 0;
  std::optional<uint64_t> minus;              // a second event, to be subtracted from the first
  Portable counts = Portable::cond_branches;  // or taken_branches, or branches

  bool operator==(const TickEvent&) const = default;
};

// A microarchitecture.
struct Core {
  std::string name;
  std::string vendor;              // as in host::CpuId
  std::optional<TickEvent> ticks;  // none if no event is dependable
  uint64_t skid_margin = 0;        // how late rr allows an overflow interrupt to be, in ticks
  std::string libpfm_pmu;          // empty if libpfm4 has none
  std::vector<std::string> traits;
  std::string rr_pmu;  // on Arm, the PMU that rr looks for in sysfs; empty if it is always there

  // The data file lists the traits.
  bool has_trait(std::string_view trait) const;
};

struct CpuEntry {
  const Core* chip = nullptr;  // null if unknown
  const Core* rr = nullptr;    // what the newest rr that knows the CPU takes it for; null if none does

  // The best guess at the core.
  const Core* core() const { return chip != nullptr ? chip : rr; }
};

std::span<const Core> all_cores();
CpuEntry look_up_cpu(const host::CpuId& id);
// What a release of rr takes a CPU for. Null if it refuses to start there.
const Core* core_for_rr(const host::CpuId& id, RrRelease release);
// The first release that knows a CPU.
std::optional<RrRelease> first_rr_release(const host::CpuId& id);
// By name, ignoring case, spaces and hyphens ("zen3", "ice-lake"), or by id ("intel-6-55"). Throws, with suggestions.
const Core& find_core(std::string_view name);
// The distinct events that a vendor's cores use, newest first: what to try on a CPU that is not in the table.
std::vector<TickEvent> candidate_tick_events(std::string_view vendor);

// The raw code of `instructions` or `branches`, on a core where the kernel's generic event will not do. Before Linux
// 6.4 its branch event on Arm is one that counts only taken branches, and that Neoverse cores lack.
std::optional<uint64_t> raw_code_of(Portable event, const host::CpuId& id);

// A raw user-mode event for a core's PMU, or for PERF_TYPE_RAW where there is none.
Encoding raw_encoding(uint64_t config, const std::optional<host::Pmu>& pmu = std::nullopt);
// One encoding for each core PMU of a machine. Empty unless every kind of core has a single event for ticks and, if
// `counts` is given, that event counts just that: so cond_branches gives the encodings of `cond-branches`.
std::vector<Encoding> ticks_encodings(const host::Cpu& cpu, std::optional<Portable> counts = std::nullopt);

}  // namespace tally::events
