# leaf() is called 12 times: 10 times in a loop, once below three levels of descend(), and once through a pointer.
# Instructions: 2 in each leaf(), 4 in each descend() and 38 in _start, so 74. The tests name lines by their comments.
        .globl  _start
        .type   leaf, @function
leaf:   nop
        ret
        .size   leaf, . - leaf

        .type   descend, @function
descend:
        dec     %edi
        jz      1f                      # at the bottom?
        call    descend
        ret
1:      call    leaf                    # from the bottom
        ret
        .size   descend, . - descend

        .type   _start, @function
_start: mov     $10, %ebx
1:      call    leaf
        dec     %ebx
        jnz     1b                      # once more?
        mov     $3, %edi
        call    descend
        lea     leaf(%rip), %rax
        call    *%rax
        mov     $231, %eax
        mov     $0, %edi
        syscall
        .size   _start, . - _start
