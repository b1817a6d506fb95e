# ROUNDS times over, reads one word from each of LINES cache lines that are STEP bytes apart, and then writes the last.
# instructions 4 * LINES * ROUNDS + 5 * ROUNDS + 4, loads LINES * ROUNDS, stores ROUNDS. The code is in one cache line.
#ifndef STEP
#define STEP 64
#endif
        .globl  _start
        .balign 64
_start: mov     $ROUNDS, %ebx
round:  lea     words(%rip), %rdi
        mov     $LINES, %edx
line:   add     (%rdi), %rax
        add     $STEP, %rdi
        sub     $1, %edx
        jne     line
        mov     %rax, -STEP(%rdi)
        sub     $1, %ebx
        jne     round
        mov     $231, %eax
        xor     %edi, %edi
        syscall

        .bss
        .balign 4096
words:  .skip   STEP * LINES
