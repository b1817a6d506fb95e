// Waits on a futex until a timer's signal has changed its word, which makes the kernel restart the call.
// Instructions: 25, whether the signal comes before the call or during it.
#include "portable.h"

function _start
        handle  14, handler, 0x10000000  // SA_RESTART
        set     A0, 0
        set     A1, timer
        set     A2, 0
        sys     __NR_setitimer
        set     A0, word
        set     A1, 0
        set     A2, 0
        set     A3, 0
function waits
        sys     __NR_futex
        set     A0, 0
        sys     __NR_exit_group

handler:
        set     A1, word
        store   A1, A1
        ret

        .data
        .balign 8
word:   .quad   0
timer:  .quad   0, 0, 0, 100000
