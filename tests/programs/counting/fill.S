# Fills N bytes with one rep instruction. 7 instructions and no branch, whatever N is.
        .globl  _start
_start: mov     $area, %edi
        mov     $N, %ecx
        mov     $0x55, %al
        rep stosb
        mov     $231, %eax
        mov     $0, %edi
        syscall
        .lcomm  area, N + 1
