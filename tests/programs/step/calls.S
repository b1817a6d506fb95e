// N calls of a function of three instructions, the second of which stores to `g`. Instructions: 6N+4.
#include "portable.h"

function _start
        set     KEPT, N
1:      invoke  leaf
        count_down 1b
        set     A0, 0
        sys     __NR_exit_group
        .size   _start, . - _start

function leaf
        set     A1, g
        store   A1, A1
        ret
        .size   leaf, . - leaf

        .data
        .balign 8
        .type   g, %object
g:      .quad   0
        .size   g, 8
