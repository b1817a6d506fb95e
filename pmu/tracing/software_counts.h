// What the step and translate engines share: the portable counts, and how they become a Measurement.
#pragma once

#include <array>

#include "pmu/engine.h"
#include "pmu/tracing/memory_use.h"

namespace tally::pmu {

struct SoftwareCounts {
  std::array<uint64_t, static_cast<size_t>(events::Portable::model_cycles)> values{};

  // A software engine's ticks are its conditional branches.
  static constexpr size_t position(events::Portable event) {
    if (event == events::Portable::ticks) event = events::Portable::cond_branches;
    return static_cast<size_t>(event) - (event > events::Portable::ticks ? 1 : 0);
  }
  uint64_t& operator[](events::Portable event) { return values[position(event)]; }
  uint64_t operator[](events::Portable event) const { return values[position(event)]; }
  bool operator==(const SoftwareCounts&) const = default;

  // Arithmetic wraps, so that a correction may come before what it corrects.
  void add(const SoftwareCounts& other, uint64_t times = 1) {
    for (size_t i = 0; i < values.size(); ++i) values[i] += other.values[i] * times;
  }
  void subtract(const SoftwareCounts& other) { add(other, ~uint64_t{0}); }
};

enum class Flow : uint8_t { plain, jump, conditional_jump, call, function_return };

// What one execution of an instruction adds. `taken` matters for a conditional jump only. Of the modelled events,
// this is what the instruction costs if it misses nothing.
SoftwareCounts counts_of(Flow flow, bool taken = false, MemoryUse memory = {});

enum class ModelMiss : uint8_t { l1i, l1d, ll, branch };

// What one miss adds to the modelled events. A miss of the last level comes on top of one of the first.
SoftwareCounts counts_of(ModelMiss miss);

// Whether the event's count depends on which instructions use memory.
constexpr bool counts_memory_use(events::Portable event) {
  using enum events::Portable;
  return event == loads || event == stores || event == model_cycles;
}

struct SoftwareThread {
  Pid pid{};
  Tid tid{};
  std::string name;
  SoftwareCounts counts;
};

// The offer of a software engine, which has every portable event of a program that it launches.
Offer offer_in_software(const Job& job, size_t index);

// Fills in the counts and thread rows of job.events[indices].
void report_software_counts(const Job& job, std::span<const size_t> indices, std::span<const SoftwareThread> threads,
                            Measurement& measurement);

}  // namespace tally::pmu
