# N calls of an empty function.
# instructions 4N+4, cond-branches N, branches 3N, taken-branches 3N-1, calls and returns N
        .globl  _start
        .type   empty, @function
empty:  ret
        .size   empty, . - empty

        .type   _start, @function
_start: mov     $N, %r8d
round:  call    empty
        sub     $1, %r8d
        jne     round
        mov     $231, %eax
        mov     $0, %edi
        syscall
        .size   _start, . - _start
