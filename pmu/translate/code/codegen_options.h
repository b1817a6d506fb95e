// The choices that shape translated code. They hold for a whole run.
#pragma once

#include <vector>

#include "events/event.h"
#include "pmu/translate/x86_64/decoder.h"
#include "pmu/translate/x86_64/runtime.h"

namespace tally::pmu::translate {

// A running total of one event in each thread. Unlike the counters, it can be read at once.
struct ClockOptions {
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

struct CodegenOptions {
  // Use the CPU's call and ret, so that it predicts returns. This leaves cache addresses in dead stack slots, where a
  // watchpoint or a replay would notice them.
  bool pairs_calls = true;
  // Zero those slots, so that a program that reads them sees the same on every run.
  bool scrubs_stack = false;
  // Stop at Op::varying instructions, so that a client can supply their results.
  bool traps_varying = false;
  // Refuse int 0x80, whose calls are never reported.
  bool refuses_legacy_calls = false;
  // Keep a hash of the way that each conditional and indirect branch has gone. It needs unpaired calls.
  bool hashes_path = false;
  std::vector<ClockOptions> clocks;
  // If set, every call, return and jump between functions is logged as an Arrival.
  FunctionMap* functions = nullptr;
  DecodeFunction decode_rare = nullptr;

  static constexpr size_t most_clocks = 10;

  // All of the above that an image of a unit depends on.
  std::vector<uint64_t> choices() const {
    std::vector<uint64_t> words;
    for (const bool choice : {pairs_calls, scrubs_stack, traps_varying, refuses_legacy_calls, hashes_path}) {
      words.push_back(choice ? 1 : 0);
    }
    for (const auto& [event, has_deadlines] : clocks)
      words.push_back(static_cast<uint64_t>(event) * 2 + (has_deadlines ? 1 : 0));
    return words;
  }

  // Each addition to a slot waits for the one before. So a lone clock with no deadlines is the sum of several slots.
  size_t slots_per_clock() const { return clocks.size() == 1 && !clocks.front().has_deadlines ? 3 : 1; }

  Decoded decode(Bytes code) const {
    const Decoded decoded = decode_by_table(code);
    return decoded.op != Op::undecodable || decode_rare == nullptr ? decoded : decode_rare(code);
  }
};

}  // namespace tally::pmu::translate
