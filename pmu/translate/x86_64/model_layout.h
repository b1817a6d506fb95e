// Where the model of caches and branch prediction keeps its state, as offsets from gs. See layout.h.
#pragma once

#define TALLY_MODEL 0x400
// What a check borrows: one of r8 to r11, and the flags by way of rax. A stub also switches stacks. The slot for
// the flags is 0 unless they are in it, which they may be from one instruction to the next.
#define TALLY_MODEL_SPILLS 0x400
#define TALLY_MODEL_SPILL_RAX 0x420
#define TALLY_MODEL_SPILL_FLAGS 0x428
#define TALLY_MODEL_SPILL_RSP 0x430
// The address of the top of the routines' stack, or 0 if the model has yet to be set up.
#define TALLY_MODEL_STACK 0x438
// The outcomes of the last conditional jumps; where an indirect branch is about to go; and where each operand of a rep
// instruction began.
#define TALLY_MODEL_HISTORY 0x440
#define TALLY_MODEL_TARGET 0x448
#define TALLY_MODEL_STARTS 0x450
// If it is not 0, a routine stops for the supervisor before it returns.
#define TALLY_MODEL_MUST_STOP 0x460
#define TALLY_MODEL_LINE_SIZE 0x468
// The last stamp that a line of code has been given.
#define TALLY_MODEL_STAMP 0x478
// The routines' addresses, by ModelCheck::Kind.
#define TALLY_MODEL_ROUTINES 0x480

// Four words describe each cache. The tags of an address's set are at (address & MASK) * SCALE + TAGS, the most
// recently used first. A tag is the negated address of its line. L1I differs, as is said below.
#define TALLY_MODEL_L1I 0x4c0
#define TALLY_MODEL_L1D 0x4e0
#define TALLY_MODEL_LL 0x500
#define TALLY_CACHE_MASK 0
#define TALLY_CACHE_SCALE 8
#define TALLY_CACHE_TAGS 16
#define TALLY_CACHE_WAYS 24

// For each ModelMiss, a byte for each clock: what such a miss adds to it. Only so many clocks have any that is not 0.
#define TALLY_MODEL_WEIGHTS 0x540
#define TALLY_MODEL_WEIGHTS_PER_MISS 32
#define TALLY_MODEL_CLOCKS 0x470
#define TALLY_MISS_OF_L1I 0
#define TALLY_MISS_OF_L1D 1
#define TALLY_MISS_OF_LL 2
#define TALLY_MISS_OF_BRANCH 3

// The routines' stack grows down from here. On it are three arguments, the return address and six registers.
#define TALLY_MODEL_END 0x800

#define TALLY_MODEL_TABLES 0x5100000
#define TALLY_MODEL_L1D_TAGS 0x5100000
// For each set of L1I, 32 bits of its most recent tag, which one instruction can compare with a constant.
#define TALLY_MODEL_RECENT_FETCHES 0x5300000
// Two-bit counters, a byte each, by 7 bits of a jump's address and then 7 of the history.
#define TALLY_MODEL_DIRECTIONS 0x5380000
// The last target, by 9 bits of an indirect branch's address.
#define TALLY_MODEL_TARGETS 0x5384000
#define TALLY_MODEL_LL_TAGS 0x5400000
// Programs switch among the lines of one set of L1I so often that reordering it would take a quarter of the time. So
// its ways are in no order, and have stamps that say when each was last used. A stub finds a line's stamp with no
// search, in a direct-mapped table of lines that are known to be present. Each entry there has a key, which is 1 + the
// line's address in MiB, and at offset 8 the stamp, which is newer than the way's. A tag is the key and, above it, the
// entry's offset.
#define TALLY_MODEL_L1I_TAGS 0x5200000
#define TALLY_MODEL_L1I_STAMPS 0x5c00000
#define TALLY_MODEL_PRESENT_LINES 0x5d00000
#define TALLY_MODEL_PRESENT_LINES_END 0x5d80000
#define TALLY_MODEL_KEY_SHIFT 20
#define TALLY_MODEL_TABLES_END 0x5d80000
