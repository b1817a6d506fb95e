// The choices that shape translated code. They hold for a whole run.
#pragma once

#include <vector>

#include "events/event.h"
#include "pmu/translate/decoder.h"
#include "pmu/translate/runtime.h"

namespace tally::pmu::translate {

// A running total of one event in each thread. Unlike the counters, it can be read at once.
struct ClockStyle {
  events::Portable event = events::Portable::instructions;
  bool has_deadlines = true;
};

// Tells translation where functions begin and end.
class FunctionMap {
 public:
  struct Function {
    uint32_t id = 0;  // below 2^29
    AddressRange range;
    bool is_callable = false;  // calls enter it at its start; not so a cold part
  };
  virtual ~FunctionMap() = default;
  virtual Function function_at(Pid pid, Address address) = 0;
};

struct Style {
  // Use the CPU's call and ret, so that it predicts returns. This leaves cache addresses in dead stack slots, where a
  // watchpoint or a replay would notice them.
  bool pairs_calls = true;
  // Stop at Op::varying instructions, so that a client can supply their results.
  bool traps_varying = false;
  // Refuse int 0x80, whose calls are never reported.
  bool refuses_legacy_calls = false;
  // Keep a hash of the way that each conditional and indirect branch has gone. It needs unpaired calls.
  bool hashes_path = false;
  std::vector<ClockStyle> clocks;
  // If set, every call, return and jump between functions is logged as an Arrival.
  FunctionMap* functions = nullptr;
  DecodeFunction decode_rare = nullptr;

  static constexpr size_t most_clocks = 10;

  Decoded decode(Bytes code) const {
    const Decoded decoded = decode_by_table(code);
    return decoded.op != Op::undecodable || decode_rare == nullptr ? decoded : decode_rare(code);
  }
};

// One record of a thread's log. A value for each clock follows it.
struct Arrival {
  uint64_t sp;
  uint64_t return_address;  // for Way::call only
  uint32_t packed;
  uint32_t unused;

  static uint32_t pack(uint32_t function, bool at_start, Way way) {
    return function << 3 | (at_start ? 4U : 0U) | static_cast<uint32_t>(way);
  }
  uint32_t function() const { return packed >> 3; }
  bool at_start() const { return (packed & 4) != 0; }
  Way way() const { return static_cast<Way>(packed & 3); }
};

inline uint32_t arrival_size(const Style& style) {
  return static_cast<uint32_t>(sizeof(Arrival) + sizeof(uint64_t) * style.clocks.size());
}

// Of TALLY_LOG_POSITION: minus the size of as many records as fit.
inline uint64_t empty_log_position(const Style& style) {
  constexpr uint64_t room = TALLY_LOG_END - TALLY_RETURN_TABLE_END;
  return -(room - room % arrival_size(style));
}

// A stretch of a thread's log.
struct ArrivalLog {
  Bytes records;
  size_t record_size = 0;
  std::span<const uint64_t> clock_origins;

  uint64_t clock(const uint8_t* record, size_t number) const {
    return clock_origins[number] - load<uint64_t>(record + sizeof(Arrival) + number * sizeof(uint64_t));
  }
};

}  // namespace tally::pmu::translate
