// The code by which translations call event_routines.S, and what the supervisor must know of those routines.
#pragma once

#include "core/process/registers.h"
#include "pmu/inline_events.h"
#include "pmu/translate/x86_64/event_layout.h"
#include "pmu/translate/x86_64/inline_instruments.h"
#include "pmu/translate/x86_64/memory_access.h"

namespace tally::pmu::translate {

// Logs the execution of the instruction at `address`, which comes next.
void emit_logged_probe(Assembler& out, Address address, InlineNeeds needs);

// Logs the returns of the functions whose probes have needs::result.
const InlineInstrument& return_instrument();

// Which accesses are to be checked against the watched ranges. Each choice makes the code slower.
struct WatchChecks {
  bool reads = false;
  bool stack = false;   // those through the stack pointer too
  bool coarse = false;  // filter them by their 64 KB of memory, as suits large ranges

  bool operator==(const WatchChecks&) const = default;
};
std::unique_ptr<InlineInstrument> make_watch_instrument(WatchChecks checks, AccessFunction find_accesses);
// Where the filters have an address.
inline uint32_t fine_filter_slot(uint64_t address) { return TALLY_EVENT_FINE_FILTER + (address & 0xffff); }
inline uint32_t coarse_filter_slot(uint64_t address) {
  return TALLY_EVENT_COARSE_FILTER + (__builtin_bswap32(static_cast<uint32_t>(address)) & 0xffff);
}

// The three bits at TALLY_EVENT_MASK_SHIFT. The rest say that each bit of the mask is for 1, 2, 4 or 8 bytes.
inline constexpr uint32_t no_mask = 0, unknown_mask = 5;

// How event_routines.S gets from a frame to its caller's.
struct FrameRule {
  int32_t frame_offset = 0;    // of the canonical frame address, from the register that the kind names
  int16_t pointer_offset = 0;  // of the saved frame pointer, from that address; 0 if it is unchanged
  uint8_t kind = TALLY_FRAME_FROM_SP;
  uint8_t unused = 0;
};
// Nothing if it is not that simple.
std::optional<FrameRule> simplify(const symbols::UnwindRule& rule);

// To be copied to TALLY_EVENT_ROUTINES.
Bytes event_routines_code();
inline bool is_in_event_routines(Address pc) { return pc.value - TALLY_EVENT_ROUTINES < TALLY_EVENT_ROUTINES_SIZE; }
// Whether a thread in the routines has yet to look at TALLY_EVENT_STOP.
bool will_see_stop_request(Address pc);
bool is_at_event_trap(Address pc);
// Where a thread goes on if it faults there, as it may where it reads the program's memory.
std::optional<Address> event_fault_handler(Address pc);

// From the registers in a record, which are by DWARF number.
inline constexpr size_t logged_registers = 16;
process::Registers registers_from_log(std::span<const uint64_t> logged, Address pc);
// What the string instruction at the pc has yet to do.
uint64_t rounds_left(const process::Registers& registers);
uint64_t read_time_stamp();

}  // namespace tally::pmu::translate
