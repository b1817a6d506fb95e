# Loops as often as its mask of CPUs says: instructions 2 * mask + 9.
        .globl  _start
_start: mov     $204, %eax              # sched_getaffinity
        xor     %edi, %edi
        mov     $128, %esi
        lea     -128(%rsp), %rdx
        syscall
        mov     -128(%rsp), %ecx
1:      dec     %ecx; jne 1b
        mov     $231, %eax
        xor     %edi, %edi
        syscall
