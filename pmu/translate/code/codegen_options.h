// The choices that shape translated code. Each unit keeps those that it was made with.
#pragma once

#include <vector>

#include "events/event.h"
#include "pmu/translate/architecture.h"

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
  // Use the CPU's own call and return instructions, so that it predicts returns. This leaves cache addresses in dead
  // stack slots, where a watchpoint or the program could notice them.
  bool pairs_calls = true;
  // Put those slots right, so that memory is just as it is without pairing.
  bool scrubs_stack = false;
  // Stop at Op::varying instructions, so that a client can supply their results.
  bool traps_varying = false;
  // Likewise, but only at the one that identifies the processor.
  bool traps_cpuid = false;
  // Refuse int 0x80, whose calls are not reported as events.
  bool refuses_legacy_calls = false;
  // Offer each system call to a handler in the process first. See x86_64/syscall_hook.h.
  bool hooks_syscalls = false;
  // Give every jump some code, even if its target comes next, for a program that single-steps itself.
  bool keeps_every_jump = false;
  // Note which instructions load and store. Without it, those two events count 0.
  bool counts_memory = false;
  // For the model-* events. It needs counts_memory and find_accesses.
  ModelOptions model;
  std::vector<const InlineInstrument*> instruments;
  std::vector<ClockOptions> clocks;
  // If set, every call, return and jump between functions is logged as an Arrival.
  FunctionMap* functions = nullptr;
  DecodeFunction decode_rare = nullptr;
  AccessFunction find_accesses = nullptr;

  static constexpr size_t most_clocks = 10;

  // All of the above that an image of a unit depends on.
  std::vector<uint64_t> choices() const {
    std::vector<uint64_t> words;
    for (const bool choice :
         {pairs_calls, scrubs_stack, traps_varying, traps_cpuid, hooks_syscalls, keeps_every_jump, counts_memory}) {
      words.push_back(choice ? 1 : 0);
    }
    words.push_back((model.caches ? 1 : 0) + (model.branches ? 2 : 0));
    for (const auto& [event, has_deadlines] : clocks)
      words.push_back(static_cast<uint64_t>(event) * 2 + (has_deadlines ? 1 : 0));
    for (const InlineInstrument* instrument : instruments)
      words.push_back(std::hash<std::string_view>()(instrument->name()));
    return words;
  }

  // The CPU makes each addition to a word wait for the one before. A lone clock with no deadlines can be spread over
  // several words, whose sum is its value.
  size_t slots_per_clock() const { return clocks.size() == 1 && !clocks.front().has_deadlines ? 3 : 1; }

  Decoded decode(Bytes code) const {
    const Decoded decoded = decode_by_table(code);
    return decoded.op != Op::undecodable || decode_rare == nullptr ? decoded : decode_rare(code);
  }
};

}  // namespace tally::pmu::translate
