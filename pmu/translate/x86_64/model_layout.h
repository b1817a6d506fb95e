// Where the model of caches and branch prediction keeps its state, as offsets from gs. See layout.h.
#pragma once

#define TALLY_MODEL 0x400
// The program's r9, r10 and r11, while the model has those registers. See model_registers.h.
#define TALLY_MODEL_HOMES 0x400
// The stamp, or 0 while that is in r11.
#define TALLY_MODEL_PARKED_STAMP 0x418
// A check saves the flags by way of rax. The second byte of their slot is 0 unless they are in it, which they may be
// from one instruction to the next.
#define TALLY_MODEL_SPILL_RAX 0x420
#define TALLY_MODEL_SPILL_FLAGS 0x428
// Whether the model has the registers.
#define TALLY_MODEL_IS_INSIDE 0x430
// The address of the top of the routines' stack, or 0 if the model has yet to be set up.
#define TALLY_MODEL_STACK 0x438
// Where an indirect branch is about to go, and where each operand of a rep instruction began.
#define TALLY_MODEL_TARGET 0x448
#define TALLY_MODEL_STARTS 0x450
// If it is not 0, a routine stops for the supervisor before it returns.
#define TALLY_MODEL_MUST_STOP 0x460
#define TALLY_MODEL_LINE_SIZE 0x468
// Shifting an address right by so much leaves the number of its line, times the size of an entry.
#define TALLY_MODEL_ENTRY_SHIFT 0x478
// The routines' addresses, by ModelCheck::Kind.
#define TALLY_MODEL_ROUTINES 0x480

// A first-level cache is a table of entries, each a tag and a stamp. A line's *home* is the entry that the low bits of
// its number choose, so that a check needs no search. The stamp says when the line was last used.
//
// The table has far more entries than the cache has lines. Each way of a set *owns* one, and the others have a stamp of
// 0 and a tag that matches nothing. If two lines in the cache have one home, the less recent is *displaced* to another
// entry, where only the routines find it.
//
// The tag of a line of data is its negated address. That of a line of code has a key, which one instruction can compare
// with a constant, and above that the offset of its home.
#define TALLY_ENTRY_SIZE 16
#define TALLY_ENTRY_STAMP 8
#define TALLY_KEY_SHIFT 19
#define TALLY_KEY_IS_DISPLACED 0x80000000

// These words describe each of the two. A home is at ((address >> ENTRY_SHIFT) & ENTRY_MASK) + ENTRIES. The ways of its
// set are at (home & SET_MASK) * WAYS / 4 + OWNERS, and each is the 32-bit offset of its entry.
#define TALLY_MODEL_L1I 0x4c0
#define TALLY_MODEL_L1D 0x4e0
#define TALLY_L1_ENTRY_MASK 0
#define TALLY_L1_ENTRIES 4
#define TALLY_L1_SET_MASK 8
#define TALLY_L1_WAYS 12
#define TALLY_L1_OWNERS 16
#define TALLY_L1_DISPLACED 24  // the bits that a displaced line has in its tag

// The last level's tags for an address are at (address & MASK) * SCALE + TAGS, the most recently used first. A tag is
// the negated address of its line.
#define TALLY_MODEL_LL_MASK 0x500
#define TALLY_MODEL_LL_SCALE 0x508
#define TALLY_MODEL_LL_TAGS 0x510
#define TALLY_MODEL_LL_WAYS 0x518

// For each ModelMiss, a byte for each clock: what such a miss adds to it. Only so many clocks have any that is not 0.
#define TALLY_MODEL_WEIGHTS 0x540
#define TALLY_MODEL_WEIGHTS_PER_MISS 32
#define TALLY_MODEL_CLOCKS 0x470
#define TALLY_MISS_OF_L1I 0
#define TALLY_MISS_OF_L1D 1
#define TALLY_MISS_OF_LL 2
#define TALLY_MISS_OF_BRANCH 3

// The routines' stack grows down from here. On it are two arguments, the return address and seven registers.
#define TALLY_MODEL_END 0x800

#define TALLY_MODEL_TABLES 0x50f0000
// Two-bit counters, a byte each, by 7 bits of a jump's address and then 7 of the history.
#define TALLY_MODEL_DIRECTIONS 0x50f0000
// The last target, by 9 bits of an indirect branch's address.
#define TALLY_MODEL_TARGETS 0x50f4000
#define TALLY_MODEL_L1I_OWNERS 0x5100000
#define TALLY_MODEL_L1D_OWNERS 0x5180000
#define TALLY_MODEL_L1I_ENTRIES 0x5200000
#define TALLY_MODEL_L1D_ENTRIES 0x5400000
#define TALLY_MODEL_LL_TABLE 0x5600000
#define TALLY_MODEL_TABLES_END 0x5e00000
