// What the assembly files of both architectures share.

// Offsets in pmu::counters::Arguments.
#define ROUNDS 0
#define START 8
#define STOP 32
#define PAGES 56
#define PAGE_BYTES 64
#define SHARED 72
#define SCRATCH 80
#define CPUS 256
#define CPU_SET_BYTES 1024

#define PROBE_SIGNAL 10  // SIGUSR1
#define HAS_RESTORER 0x04000000

.macro EXPORT symbol
        .globl \symbol
        .hidden \symbol
\symbol:
.endm

// A probe's code follows its declared counts, which are in the order of events::Portable.
.macro DECLARE name, instructions, conditional, unconditional, taken, calls, returns
        .balign 16
        EXPORT tally_probe_\name
        .quad \instructions, \conditional + \unconditional, \conditional, \taken, \calls, \returns
.endm

// For a probe that means nothing on an architecture.
.macro ABSENT name
        DECLARE \name, 0, 0, 0, 0, 0, 0
.endm

.macro BEGIN_PROBES
        .text
        .balign 16
        EXPORT tally_probes_begin
.endm

.macro END_PROBES
        EXPORT tally_probes_end
        .section .note.GNU-stack, "", %progbits
.endm
