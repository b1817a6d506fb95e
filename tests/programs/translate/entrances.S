// Calls `chooser` ten times. It goes on to `looper` four times, by a conditional jump, and otherwise to `other`, by an
// indirect one. `looper` jumps back to its own first instruction.
        .macro  function name
        .type   \name, @function
\name:
        .endm

        .globl  _start
        function _start
        mov     $10, %ebx
1:      call    chooser
        dec     %ebx
        jnz     1b
        mov     $60, %eax
        xor     %edi, %edi
        syscall
        .size   _start, . - _start

        function chooser
        mov     $7, %ecx
        cmp     $4, %ebx
        jbe     looper
        lea     other(%rip), %rax
        jmp     *%rax
        .size   chooser, . - chooser

        function looper
        dec     %ecx
        jnz     looper
        ret
        .size   looper, . - looper

        function other
        ret
        .size   other, . - other

        .section .note.GNU-stack, "", @progbits
