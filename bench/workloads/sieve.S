# Counts the primes below a million, and exits with 0 if there are 78,498. CI gates this program: with no compiler and
# no C library in it, its counts are the same on every x86-64 machine.
        .set    LIMIT, 1000000
        .lcomm  composite, LIMIT
        .globl  _start

# Marks the multiples of rsi, from its square on.
        .type   strike, @function
strike: mov     %rsi, %rax
        imul    %rax, %rax
        jmp     2f
1:      movb    $1, composite(%rax)
        add     %rsi, %rax
2:      cmp     $LIMIT, %rax
        jb      1b
        ret
        .size   strike, . - strike

        .type   _start, @function
_start: xor     %ebx, %ebx
        mov     $2, %esi
1:      cmpb    $0, composite(%rsi)
        jne     2f
        inc     %ebx
        call    strike
2:      inc     %esi
        cmp     $LIMIT, %esi
        jb      1b
        lea     -78498(%rbx), %edi
        mov     $231, %eax
        syscall
        .size   _start, . - _start
