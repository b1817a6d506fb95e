# Two loops, of 1,000 and N rounds. instructions 2N+2009, cond-branches N+1000; varied() takes 2N+2 instructions.
        .globl  _start
        .type   steady, @function
steady: mov     $1000, %ecx
1:      dec     %ecx; jne 1b
        ret
        .size   steady, . - steady

        .type   varied, @function
varied: mov     $N, %ecx
1:      dec     %ecx; jne 1b            # the tests name this line, 11
        ret
        .size   varied, . - varied

        .type   _start, @function
_start: call    steady
        call    varied
        mov     $231, %eax
        mov     $0, %edi
        syscall
        .size   _start, . - _start
