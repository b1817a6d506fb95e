// Calls getpid 5,000 times with the carry flag set, and exits with 0 if each left the flag and the registers alone.
// That is 3 + 5000 * 9 + 3 = 45,006 instructions, with 15,000 ticks.
        .globl  _start
        .type   _start, @function
_start: mov     $5000, %ebx
        mov     $1, %edi
        xor     %esp, %esp      // a system call needs no stack
1:      mov     $39, %eax
        stc
        syscall
2:      jnc     3f
        lea     2b(%rip), %rdx
        cmp     %rdx, %rcx
        jne     3f
        dec     %ebx
        jnz     1b

        dec     %edi
3:      mov     $60, %eax
        syscall
        .size   _start, . - _start
        .section .note.GNU-stack, "", @progbits
