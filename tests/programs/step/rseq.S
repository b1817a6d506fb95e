// Registers for restartable sequences, and exits with the result.
#include "portable.h"

function _start
        set     A0, area
        set     A1, 32
        set     A2, 0
        set     A3, 0
        sys     __NR_rseq
        copy    A0, RESULT
        sys     __NR_exit_group

        .data
        .balign 32
area:   .zero   32
