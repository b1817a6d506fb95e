// Where the logging of in-line events keeps things. Both C++ and event_routines.S include this, hence the macros.
#pragma once

#include "pmu/translate/x86_64/layout.h"

// The routines are in the second half of the runtime's first page.
#define TALLY_EVENT_ROUTINES (TALLY_RUNTIME + 0x800)
#define TALLY_EVENT_ROUTINES_SIZE 0x7f8

// The rest are offsets from gs. The program's registers come first, by DWARF number.
#define TALLY_EVENT_MEMORY 0x4400000
#define TALLY_EVENT_SAVED(number) (TALLY_EVENT_MEMORY + 8 * (number))
#define TALLY_EVENT_FLAGS (TALLY_EVENT_MEMORY + 0x80)
// What translated code passes to a routine: where to go on, the bits below, and for an access its address and one more
// word, which is its mask, its bit offset, or the address that it pushes.
#define TALLY_EVENT_RESUME (TALLY_EVENT_MEMORY + 0x88)
#define TALLY_EVENT_WHAT (TALLY_EVENT_MEMORY + 0x90)
#define TALLY_EVENT_ADDRESS (TALLY_EVENT_MEMORY + 0x98)
#define TALLY_EVENT_EXTRA (TALLY_EVENT_MEMORY + 0xa0)
// The routines' own variables.
#define TALLY_EVENT_INSTRUCTION (TALLY_EVENT_MEMORY + 0xa8)
#define TALLY_EVENT_SCAN (TALLY_EVENT_MEMORY + 0xb0)
// The end of the records that may be read. If PENDING is not 0, it is the end of those that wait for their instruction
// to complete.
#define TALLY_EVENT_POSITION (TALLY_EVENT_MEMORY + 0xc8)
#define TALLY_EVENT_PENDING (TALLY_EVENT_MEMORY + 0xd0)
// Whether to stop for the supervisor at the end of any routine, and once the pending records can be read.
#define TALLY_EVENT_STOP (TALLY_EVENT_MEMORY + 0xd8)
#define TALLY_EVENT_STOP_LATER (TALLY_EVENT_MEMORY + 0xe0)
// Set by an instruction whose addresses are not known.
#define TALLY_EVENT_MISSED (TALLY_EVENT_MEMORY + 0xe8)
// The bytes of the longest stack, and whether one that long is to be left to the supervisor.
#define TALLY_EVENT_STACK_SIZE (TALLY_EVENT_MEMORY + 0xf0)
#define TALLY_EVENT_WANTS_DEEPER (TALLY_EVENT_MEMORY + 0xf8)
// The offsets of three words whose sum is the slot of the clock of ticks, and a word that stays 0.
#define TALLY_EVENT_CLOCK_PARTS (TALLY_EVENT_MEMORY + 0x100)
#define TALLY_EVENT_ZERO (TALLY_EVENT_MEMORY + 0x118)
// The offset of the list of watched ranges that is in force. There are two, so that it can change as the thread runs.
#define TALLY_EVENT_WATCHES (TALLY_EVENT_MEMORY + 0x120)
#define TALLY_EVENT_WATCH_LISTS (TALLY_EVENT_MEMORY + 0x10000)
#define TALLY_EVENT_WATCH_LIST_SIZE 0x8000
#define TALLY_EVENT_WATCH_SIZE 24
// A byte for each value of 16 bits of an address, which is not 0 if an access there may touch a watched range. One
// table is by the lowest 16 bits, and one by the next 16, with their two bytes swapped.
#define TALLY_EVENT_FINE_FILTER (TALLY_EVENT_MEMORY + 0x20000)
#define TALLY_EVENT_COARSE_FILTER (TALLY_EVENT_MEMORY + 0x30000)
#define TALLY_EVENT_WIDEST_FILTERED 64
// By the low 16 bits of a stack pointer: that of a call whose return is awaited, or all ones if there were several.
#define TALLY_EVENT_AWAITED (TALLY_EVENT_MEMORY + 0x40000)
// A hash table of 16-byte entries: a site, and the FrameRule for it.
#define TALLY_EVENT_FRAMES (TALLY_EVENT_MEMORY + 0x100000)
#define TALLY_EVENT_FRAMES_SIZE 0x100000
#define TALLY_EVENT_FRAMES_SHIFT 12
// The thread writes one log while the supervisor reads the other. A log is full when the position has the bit of its
// size set, and as much again follows it, for the last records to run into.
#define TALLY_EVENT_LOGS (TALLY_EVENT_MEMORY + 0x200000)
#define TALLY_EVENT_LOG_SIZE 0x100000
#define TALLY_EVENT_MEMORY_END (TALLY_EVENT_MEMORY + 0x600000)

// The bits that describe an event. The first four are those of InlineNeeds.
#define TALLY_EVENT_STACK 0x2
#define TALLY_EVENT_REGISTERS 0x4
#define TALLY_EVENT_CONTENTS 0x8
#define TALLY_EVENT_RESULT 0x10
#define TALLY_EVENT_STOPS 0x20
#define TALLY_EVENT_NOT_UNWOUND 0x40
#define TALLY_EVENT_SAME_INSTRUCTION 0x80
#define TALLY_EVENT_RETURN 0x100
#define TALLY_EVENT_ACCESS 0x200
#define TALLY_EVENT_WRITES 0x400
#define TALLY_EVENT_REPEATS 0x800
#define TALLY_EVENT_BACKWARD 0x1000
#define TALLY_EVENT_BIT_OFFSET 0x2000
#define TALLY_EVENT_PUSHES_EXTRA 0x4000
// Three bits for the kind of mask, and above them the size of the access.
#define TALLY_EVENT_MASK_SHIFT 16
#define TALLY_EVENT_SIZE_SHIFT 20

// The fields of a record. Its registers follow them if it has any, and then its stack.
#define TALLY_RECORD_SIZE 0
#define TALLY_RECORD_WHAT 4
#define TALLY_RECORD_INSTRUCTION 8
#define TALLY_RECORD_SP 16
#define TALLY_RECORD_TIME 24
#define TALLY_RECORD_CLOCK 32
#define TALLY_RECORD_RESUME 40
// Of a probe or a return.
#define TALLY_RECORD_RETURNS_TO 48
#define TALLY_RECORD_RESULT 56
#define TALLY_RECORD_CALL_END 64
// Of an access. FIRST and LAST bound the watched bytes that it may have touched.
#define TALLY_RECORD_FIRST 48
#define TALLY_RECORD_LAST 56
#define TALLY_RECORD_ADDRESS 64
#define TALLY_RECORD_EXTRA 72
#define TALLY_RECORD_ROUNDS_LEFT 80
#define TALLY_RECORD_WATCH 88
#define TALLY_RECORD_CONTENTS_SIZE 92
#define TALLY_RECORD_CONTENTS_AT 96
#define TALLY_RECORD_OLD 104
#define TALLY_RECORD_NEW 112
#define TALLY_RECORD_ACCESS_END 120

// The kinds of FrameRule.
#define TALLY_FRAME_FROM_SP 0
#define TALLY_FRAME_FROM_FP 1
#define TALLY_FRAME_REALIGNED 2
#define TALLY_FRAME_CHAINED 3
#define TALLY_FRAME_SIGNAL 4
#define TALLY_FRAME_OUTERMOST 5
