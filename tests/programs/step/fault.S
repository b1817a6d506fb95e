// Its eighth instruction faults, and so does not count. The handler exits with 3. Instructions: 10.
#include "portable.h"

function _start
        handle  11, handler
        set     A1, 0
        load    A0, A1

handler:
        set     A0, 3
        sys     __NR_exit_group
