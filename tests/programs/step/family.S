// A process, a thread of it and a child, which each spin. With an argument, the child then execs that program.
// Instructions: the first 2N+16, the thread 4N+6, the child 6N+11, to its end or its exec.
#include "portable.h"
#define THREAD 0x10900  /* CLONE_VM | CLONE_SIGHAND | CLONE_THREAD */

function _start
        set     A0, THREAD
        set     A1, 0
        sys     __NR_clone
        if_zero RESULT, thread
        set     A0, 17
        set     A1, 0
        sys     __NR_clone
        if_zero RESULT, child
        spin    N
end:    set     A0, 0
        sys     __NR_exit

thread: spin    2*N
        set     A0, 0
        sys     __NR_exit

child:  spin    3*N
        stack_top A1
        plus    A1, 16
        load    A0, A1
        if_zero A0, end
        set     A2, 0
        sys     __NR_execve
