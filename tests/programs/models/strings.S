# Each rep instruction is the first to touch its lines. The comments give how many; with the default caches, the last
# one finds all of its lines there. The total is 64 + 2 * 33 + 2 + 3 + 2 = 137.
        .globl  _start
_start: lea     data(%rip), %rbx
        mov     %rbx, %rdi
        mov     $512, %ecx
        rep stosq                               # 64
        lea     4096 + 1(%rbx), %rsi
        lea     8192 + 1(%rbx), %rdi
        mov     $2048, %ecx
        rep movsb                               # 33 each
        lea     12288 + 64(%rbx), %rdi
        mov     $9, %ecx
        std
        rep stosq                               # 2, backwards
        cld
        lea     16384(%rbx), %rdi
        movb    $1, 128(%rdi)                   # 1
        mov     $-1, %rcx
        repe scasb                              # 2 more
        xor     %ecx, %ecx
        lea     20480(%rbx), %rdi
        rep stosb                               # none
        mov     24576 + 60(%rbx), %rdx          # 2, with no rep
        mov     %rbx, %rsi
        mov     $4096, %ecx
        rep lodsb
        mov     $231, %eax
        xor     %edi, %edi
        syscall

        .bss
        .balign 4096
data:   .skip   32768
