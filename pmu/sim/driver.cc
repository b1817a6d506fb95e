#include "pmu/sim/driver.h"

#include <linux/perf_event.h>

#include <algorithm>
#include <cerrno>

#include "events/cpu_table.h"

namespace tally::pmu::sim {
namespace {

struct RawEvent {
  std::string_view vendor;
  uint64_t selector;
  Signal signal;
};

// Beside the ticks of the CPU table.
constexpr auto raw_events = std::to_array<RawEvent>({
    {"intel", 0x00c0, Signal::instructions},
    {"intel", 0x00c4, Signal::branches},
    {"intel", 0x02c4, Signal::calls},
    {"intel", 0x08c4, Signal::returns},
    {"intel", 0x20c4, Signal::taken_branches},
    {"amd", 0xc0, Signal::instructions},
    {"amd", 0xc2, Signal::branches},
    {"amd", 0xc4, Signal::taken_transfers},
    {"amd", 0xc6, Signal::far_transfers},
    {"amd", 0xc8, Signal::returns},
    {"amd", 0x0825, Signal::speculated_locks},
    {"arm", 0x08, Signal::instructions},
    {"arm", 0x0e, Signal::returns},
    {"arm", 0x11, Signal::cycles},
});

// The x86 driver sets the privilege and enable bits itself, and drops a second unit mask that the core lacks.
uint64_t selector_of(uint64_t config, const events::Core* core) {
  constexpr uint64_t first_mask = 0xffff, second_mask = uint64_t{0xff} << 40;
  return config & (core != nullptr && core->has_trait("umask2") ? first_mask | second_mask : first_mask);
}

Signal signal_of_ticks(const events::TickEvent& ticks) {
  if (ticks.minus) return Signal::taken_transfers;
  if (ticks.counts == events::Portable::cond_branches) return Signal::conditional_branches;
  return ticks.counts == events::Portable::branches ? Signal::branches : Signal::taken_branches;
}

bool passes_filter(Model::Offered offered, const DecodedEvent& event) {
  if (offered == Model::Offered::all || event.signal == Signal::cycles || event.signal == Signal::instructions) {
    return true;
  }
  return offered == Model::Offered::architectural && event.signal == Signal::branches && !event.is_tick;
}

}  // namespace

PmuDriver::PmuDriver(const Model& model, const host::Source& source)
    : model_(model), facts_(host::read_facts(source)) {}

// A generic event may name its PMU in its high half. On x86 the first PMU has the raw type; on Arm each takes it.
const host::Pmu* PmuDriver::pmu_for(const events::Encoding& event, int cpu) const {
  uint64_t type = event.type == PERF_TYPE_HARDWARE ? event.config >> PERF_PMU_TYPE_SHIFT : event.type;
  if (type == 0) type = PERF_TYPE_RAW;
  const bool any = type == PERF_TYPE_RAW && facts_.cpu.architecture == "aarch64";
  const auto found = std::ranges::find_if(facts_.pmus, [&](const host::Pmu& pmu) {
    return pmu.is_core && (any ? cpu == -1 || pmu.covers(cpu) : pmu.type == type);
  });
  return found == facts_.pmus.end() ? nullptr : &*found;
}

DecodedEvent PmuDriver::decode_generic(uint64_t config, const host::CpuId& id) const {
  if (config == PERF_COUNT_HW_CPU_CYCLES) return {.signal = Signal::cycles};
  if (config == PERF_COUNT_HW_INSTRUCTIONS) return {.signal = Signal::instructions};
  if (config != PERF_COUNT_HW_BRANCH_INSTRUCTIONS) return {ENOENT};
  // The older Arm driver asks for PC_WRITE_RETIRED, which the cores of the table lack.
  if (id.vendor == "arm" && !facts_.kernel.at_least(6, 4)) return {ENOENT};
  return {.signal = Signal::branches};
}

DecodedEvent PmuDriver::decode_raw(uint64_t config, const host::CpuId& id) const {
  const events::Core* core = events::look_up_cpu(id).core();
  const uint64_t selector = selector_of(config, core);
  const auto usual = id.vendor == "arm" ? events::Portable::branches : events::Portable::cond_branches;
  const events::TickEvent ticks = model_.tick_config == 0 && core != nullptr && core->ticks
                                      ? *core->ticks
                                      : events::TickEvent{model_.tick_config, std::nullopt, usual};
  if (selector == selector_of(ticks.config, core)) {
    return {0, model_.ticks_only_if_taken ? Signal::taken_conditional_branches : signal_of_ticks(ticks), true};
  }
  for (const RawEvent& event : raw_events) {
    if (event.vendor != id.vendor || event.selector != selector) continue;
    if (event.signal != Signal::speculated_locks || model_.speculates_past_locks) return {.signal = event.signal};
  }
  return {};
}

DecodedEvent PmuDriver::decode(const events::Encoding& event, int cpu) const {
  if (model_.open_error != 0) return {model_.open_error};
  if (event.type == PERF_TYPE_SOFTWARE) return {};
  const host::Pmu* pmu = pmu_for(event, cpu);
  if (pmu == nullptr) return {ENOENT};
  if (event.precise != 0 && !model_.precise_samples) return {EOPNOTSUPP};
  const host::CpuId& id = facts_.cpu.group_of(cpu).id;
  DecodedEvent decoded = event.type == PERF_TYPE_HARDWARE ? decode_generic(event.config & PERF_HW_EVENT_MASK, id)
                                                          : decode_raw(event.config, id);
  const bool counts_here = pmu->covers(cpu) && std::ranges::count(model_.dead_cpus, cpu) == 0;
  if (!counts_here || !passes_filter(model_.offered, decoded)) decoded.signal = Signal::nothing;
  return decoded;
}

int PmuDriver::refusal(const events::Encoding& event, int cpu) const {
  if (const int error = decode(event, cpu).error_number; error != 0) return error;
  const host::Pmu* pmu = pmu_for(event, cpu);
  return pmu != nullptr && cpu != -1 && !pmu->covers(cpu) ? ENOENT : 0;
}

size_t PmuDriver::counters_on(int cpu) const {
  const bool small = !facts_.cpu.group_of(cpu).id.variety.empty();
  return small && model_.small_core_counters != 0 ? model_.small_core_counters : model_.counters;
}

}  // namespace tally::pmu::sim
