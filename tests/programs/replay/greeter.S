// Counts to 1,000 in rbx, with one tick a round, and then copies up to 16 bytes from its input to its output and exits
// with that length. That is 1 + 3 * 1000 + 5 + 5 + 3 = 3,014 instructions.
        .globl  _start
        .type   _start, @function
_start: xor     %ebx, %ebx
1:      inc     %rbx
        cmp     $1000, %rbx
        jne     1b

        xor     %eax, %eax
        xor     %edi, %edi
        lea     -16(%rsp), %rsi
        mov     $16, %edx
        syscall

        mov     %eax, %edx
        mov     $1, %eax
        mov     $1, %edi
        nop
        syscall

        mov     %eax, %edi
        mov     $60, %eax
        syscall
        .size   _start, . - _start
        .section .note.GNU-stack, "", @progbits
