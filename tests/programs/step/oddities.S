// The branches that only one architecture has, and instructions that a step could disturb. It exits with 0 if they
// behave as they do natively.
#include "portable.h"

function _start
#ifdef __x86_64__
// 22 instructions, 5 conditional branches, 3 of them taken, and a return.
        handle  5, handler
        mov     $3, %ecx
1:      loop    1b
        jrcxz   2f
        ud2
2:      int3
        pushf
        pop     %rdi
        shr     $8, %edi
        and     $1, %edi                 // the trap flag
        jne     3f
3:      sys     __NR_exit_group
handler:
        ret
#else
// 14 instructions, 5 conditional branches, 3 of them taken.
        set     A1, word
1:      ldxr    x2, [x1]
        add     x2, x2, 4
        stxr    w3, x2, [x1]
        cbnz    w3, 1b
        ldr     x0, [x1]
        tbnz    x0, 2, 2f
        udf     0
2:      tbz     x0, 2, 1b
        subs    x0, x0, 4
        b.ge    3f
        udf     0
3:      cbz     x0, 4f
        udf     0
4:      nop
        sys     __NR_exit_group
        .data
        .balign 8
word:   .quad   0
#endif
