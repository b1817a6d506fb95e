// 2N+4 instructions.
        .globl  _start
_start: ldr     x1, =N
1:      subs    x1, x1, 1
        b.ne    1b
        mov     x0, 0
        mov     x8, 94
        svc     0
