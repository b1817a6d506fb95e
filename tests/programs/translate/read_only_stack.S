// Returns through addresses on a stack that cannot be written.
        .globl  _start
_start: mov     $3, %ebx
again:  lea     addresses(%rip), %rsp
        ret
first:  ret
second: dec     %ebx
        jnz     again
        mov     $60, %eax
        xor     %edi, %edi
        syscall

        .section .rodata
        .balign 8
addresses:
        .quad   first, second

        .section .note.GNU-stack, "", @progbits
