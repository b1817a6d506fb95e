# N rounds of two conditional jumps. The first always skips a third, which shares its target: a pattern that some
# translators merge and then miscount.
# instructions 4N+5, cond-branches and branches 2N, taken-branches 2N-1
        .globl  _start
_start: mov     $N, %r8d
        xor     %edx, %edx
round:  cmp     $0, %edx
        je      next
        cmp     $9, %esi
        je      next
        nop
next:   sub     $1, %r8d
        jne     round
        mov     $231, %eax
        mov     $0, %edi
        syscall
