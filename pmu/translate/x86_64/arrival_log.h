// What a thread logs of its calls, returns and jumps between functions, if CodegenOptions::functions is set.
#pragma once

#include "pmu/translate/x86_64/decoder.h"
#include "pmu/translate/x86_64/runtime.h"

namespace tally::pmu::translate {

struct Arrival {
  uint64_t sp;
  uint32_t packed;

  static uint32_t pack(uint32_t function, bool at_start, BranchKind branch) {
    return function << 3 | (at_start ? 4U : 0U) | static_cast<uint32_t>(branch);
  }
  uint32_t function() const { return packed >> 3; }
  bool at_start() const { return (packed & 4) != 0; }
  BranchKind branch() const { return static_cast<BranchKind>(packed & 3); }
};

// A record holds the stack pointer, the packed word, the slot of each clock and, for a call, the return address. The
// log's speed is that of memory, so the stack pointer and the clocks are cut to 48 bits: each field is stored over the
// top of the one before.
struct ArrivalLog {
  static constexpr uint32_t cut_size = 6;
  static constexpr uint64_t cut_mask = (uint64_t{1} << 8 * cut_size) - 1;
  static constexpr uint32_t packed_at = cut_size;

  static constexpr size_t clock_at(size_t clock) { return packed_at + sizeof(uint32_t) + clock * cut_size; }
  static constexpr size_t return_address_at(size_t clocks) { return clock_at(clocks); }
  static constexpr size_t record_size(size_t clocks, BranchKind branch) {
    return clock_at(clocks) + (branch == BranchKind::call ? sizeof(uint64_t) : 0);
  }
  static Arrival arrival(const uint8_t* record) {
    return {load<uint64_t>(record) & cut_mask, load<uint32_t>(record + packed_at)};
  }

  Bytes records;
  std::span<const uint64_t> clock_origins;  // a clock is its origin less its slot
};

}  // namespace tally::pmu::translate
