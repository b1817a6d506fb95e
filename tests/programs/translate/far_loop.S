# A loop of N rounds, some pages into the text, so that builds for different N start alike.
# instructions 2N+5
        .globl  _start
_start: jmp     far
        .skip   3 * 4096, 0xcc
far:    mov     $N, %ecx
round:  dec     %ecx
        jne     round
        mov     $231, %eax
        mov     $0, %edi
        syscall
