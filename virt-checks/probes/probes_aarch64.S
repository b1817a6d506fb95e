// The probes for AArch64. pmu/counters/program.h describes how they are called, and probes.h what each is for.
//
// x10 points to the arguments, x9 counts the rounds down, and x11 holds the return address.

#include <sys/syscall.h>

#include "virt-checks/probes/layout.inc"

        .arch_extension lse

// The counts are those of one round, END_OF_ROUND included, with its branch taken.
.macro PROBE name, instructions, conditional, unconditional, taken, calls=0, returns=0
        DECLARE \name, \instructions, \conditional, \unconditional, \taken, \calls, \returns
        mov x10, x0
        mov x11, x30
        ldr x9, [x10, ROUNDS]
.endm

// Four instructions.
.macro CALL_AT offset
        ldr x8, [x10, \offset]
        ldr x0, [x10, \offset + 8]
        ldr x1, [x10, \offset + 16]
        svc 0
.endm

.macro SYSTEM_CALL number
        mov x8, \number
        svc 0
.endm

.macro BODY
        CALL_AT START
1:
.endm

.macro END_OF_ROUND
        subs x9, x9, 1
        b.ne 1b
        CALL_AT STOP
.endm

.macro SEVEN_UNTAKEN
        .rept 7
        cbz x9, 1b
        .endr
.endm

        BEGIN_PROBES

PROBE taken, instructions=2, conditional=1, unconditional=0, taken=1
        BODY
        END_OF_ROUND
        ret x11

PROBE not_taken, instructions=9, conditional=8, unconditional=0, taken=1
        BODY
        SEVEN_UNTAKEN
        END_OF_ROUND
        ret x11

PROBE mixed, instructions=10, conditional=4, unconditional=3, taken=5, calls=1, returns=1
        BODY
        cmp x9, 0
        b.ne 2f
        udf 0
2:      cbz x9, 3f
        tbnz x9, 63, 1b
        b 4f
3:      udf 0
4:      bl 5f
        csel x0, x9, x0, eq
        END_OF_ROUND
        ret x11
5:      ret

PROBE system_calls, instructions=11, conditional=8, unconditional=0, taken=1
        BODY
        SYSTEM_CALL SYS_getppid
        SEVEN_UNTAKEN
        END_OF_ROUND
        ret x11

PROBE page_faults, instructions=4, conditional=1, unconditional=0, taken=1
        ldp x12, x13, [x10, PAGES]
        BODY
        strb w9, [x12]
        add x12, x12, x13
        END_OF_ROUND
        ret x11

PROBE signals, instructions=9, conditional=1, unconditional=1, taken=2, returns=1
        add x1, x10, SCRATCH
        adr x0, 2f
        mov x2, HAS_RESTORER
        adr x3, 3f
        stp x0, x2, [x1]
        str x3, [x1, 16]
        add x2, x1, 32
        mov x0, PROBE_SIGNAL
        mov x3, 8
        SYSTEM_CALL SYS_rt_sigaction
        SYSTEM_CALL SYS_gettid
        mov x12, x0
        BODY
        mov x0, x12
        mov x1, PROBE_SIGNAL
        SYSTEM_CALL SYS_tkill
        END_OF_ROUND
        mov x0, PROBE_SIGNAL
        mov x1, x2
        mov x2, 0
        SYSTEM_CALL SYS_rt_sigaction
        ret x11
2:      ret
3:      SYSTEM_CALL SYS_rt_sigreturn

PROBE sleeps, instructions=6, conditional=1, unconditional=0, taken=1
        mov x0, 20000
        str x0, [x10, SCRATCH + 8]
        BODY
        add x0, x10, SCRATCH
        mov x1, 0
        SYSTEM_CALL SYS_nanosleep
        END_OF_ROUND
        ret x11

PROBE migrations, instructions=15, conditional=8, unconditional=0, taken=1
        add x13, x10, CPUS
        mov x12, 0
        BODY
        mov x0, 0
        mov x1, CPU_SET_BYTES
        add x2, x13, x12
        SYSTEM_CALL SYS_sched_setaffinity
        eor x12, x12, CPU_SET_BYTES
        SEVEN_UNTAKEN
        END_OF_ROUND
        ret x11

PROBE locked, instructions=4, conditional=2, unconditional=0, taken=1
        add x12, x10, SHARED
        BODY
        ldaddal x9, x0, [x12]
        cbz x9, 1b
        END_OF_ROUND
        ret x11

ABSENT rep
ABSENT cpuid
ABSENT vector
ABSENT x87

        END_PROBES
