// Exits with 1 if a direct or an indirect call has left anything in the two words below the stack pointer.
        .globl  _start
_start: call    leaf
        mov     -8(%rsp), %rbx
        or      -16(%rsp), %rbx
        lea     leaf(%rip), %rax
        call    *%rax
        xor     %edi, %edi
        or      -8(%rsp), %rbx
        or      -16(%rsp), %rbx
        setnz   %dil
        mov     $60, %eax
        syscall
leaf:   ret
