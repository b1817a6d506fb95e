// Sends itself SIGNAL twice, and exits with the number of times that the handler ran: 2. With BLOCKED, the two merge
// into 1; with IGNORED there is none. Instructions: 45, and 7 for each run of the handler.
#include "portable.h"
#ifndef BLOCKED
#define BLOCKED 0
#endif

.macro mask how
        set     A0, \how
        set     A1, signals
        set     A2, 0
        set     A3, 8
        sys     __NR_rt_sigprocmask
.endm

.macro raise
        sys     __NR_getpid
        copy    A0, RESULT
        set     A1, SIGNAL
        sys     __NR_kill
.endm

function _start
#ifdef IGNORED
        handle  SIGNAL, 1
#else
        handle  SIGNAL, handler
#endif
        mask    0
        raise
        raise
        spin    5
        mask    1
        set     A1, runs
        load    A0, A1
        sys     __NR_exit_group

function handler
        set     A1, runs
        load    A0, A1
        plus    A0, 1
        store   A0, A1
        ret

        .data
        .balign 8
runs:   .quad   0
signals: .quad  BLOCKED << (SIGNAL - 1)
