# Each way of using memory, N times. The comments give the loads and stores; the totals are 13N and 11N.
        .globl  _start
_start: lea     data(%rip), %rbx
        lea     4096(%rbx), %rsp
        mov     $N, %r12d
round:  mov     (%rbx), %rax                    # load
        mov     %rax, 128(%rbx)                 # store
        addl    $1, 256(%rbx)                   # both
        cmpb    $0, data + 320(%rip)            # load
        lea     384(%rbx), %rsi
        lea     512(%rbx), %rdi
        nopl    640(%rbx)
        prefetcht0 704(%rbx)
        movsq                                   # both
        mov     $40, %ecx
        rep movsb                               # both
        rep stosb                               # store, with no rounds
        push    768(%rbx)                       # both
        pop     %rdx                            # load
        call    leaf                            # store; then a store and two loads
        movups  828(%rbx), %xmm0                # load, across two lines
        movq    %xmm0, 960(%rbx)                # store
        movq    960(%rbx), %xmm1                # load
        xchg    %rax, 1024(%rbx)                # both
        sete    1088(%rbx)                      # store
        jmp     *next(%rip)                     # load
1:      sub     $1, %r12d
        jne     round
        mov     $231, %eax
        xor     %edi, %edi
        syscall

leaf:   push    %rbp
        mov     %rsp, %rbp
        leave
        ret

        .data
next:   .quad   1b
        .bss
        .balign 4096
data:   .skip   4096
