// The code that Tally adds between the program's instructions: counters, clocks and the log of calls. None of it
// changes a register or a flag that the program will read.
#pragma once

#include "pmu/translate/x86_64/arrival_log.h"
#include "pmu/translate/x86_64/liveness.h"
#include "pmu/translate/x86_64/routines.h"

namespace tally::pmu::translate {

constexpr uint32_t clock_slot(size_t clock) { return static_cast<uint32_t>(TALLY_CLOCKS + clock * sizeof(uint64_t)); }

// Adds to a word of the thread area. Returns the offset just past the store.
uint32_t emit_addition(Assembler& out, uint32_t word, int8_t amount, Scratch scratch);

// Subtracts from a clock's slot. Returns the field of a branch that is taken if the slot has become negative.
uint32_t emit_countdown(Assembler& out, uint32_t word, int8_t weight, Scratch scratch);

struct ArrivalRecord {
  uint32_t packed = 0;  // see Arrival
  size_t clocks = 0;
  size_t slots_per_clock = 1;
  bool is_spilled = false;  // as after a target check
  bool flags_are_dead = false;
};
// Appends to the thread's log. Returns the field of a branch that is taken if the log is full. The thread goes on just
// past that field, as it does otherwise.
uint32_t emit_arrival_record(Assembler& out, const ArrivalRecord& record);

}  // namespace tally::pmu::translate
