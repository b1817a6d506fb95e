// Exits with 1 unless a direct and an indirect call each leave just their return address below the stack pointer.
        .globl  _start
_start: call    leaf
1:      lea     1b(%rip), %rbx
        xor     -8(%rsp), %rbx
        or      -16(%rsp), %rbx
        lea     leaf(%rip), %rax
        call    *%rax
2:      xor     %edi, %edi
        lea     2b(%rip), %rax
        xor     -8(%rsp), %rax
        or      %rax, %rbx
        or      -16(%rsp), %rbx
        setnz   %dil
        mov     $60, %eax
        syscall
leaf:   ret
