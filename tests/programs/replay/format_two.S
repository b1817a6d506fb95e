// Has one of each thing that recording format 2 added, and prints "format 2". Each `sys` is 8 instructions, and the loop
// runs 100 times, with one tick a round: 13 * 8 + 100 * (8 + 2) + 6 = 1,110 instructions.
#include <sys/syscall.h>

        .macro  sys name, a=$0, b=$0, c=$0, d=$0, e=$0, f=$0
        mov     \a, %rdi
        mov     \b, %rsi
        mov     \c, %rdx
        mov     \d, %r10
        mov     \e, %r8
        mov     \f, %r9
        mov     $\name, %eax
        syscall
        .endm

        .globl  _start
_start: mov     $100, %ebx
1:      sys     SYS_getpid                                      // calls without a stop
        dec     %ebx
        jnz     1b
        mov     %rax, %r12

        sys     SYS_shmget, $0, $4096, $0600                    // a segment, which another call writes to
        mov     %rax, %r13
        sys     SYS_shmat, %r13
        mov     %rax, to(%rip)
        sys     SYS_shmctl, %r13
        sys     SYS_process_vm_writev, %r12, $from, $1, $to, $1
        sys     SYS_write, $1, to(%rip), $7

        sys     SYS_memfd_create, $text                         // a mapped file with a hole of 1 TiB
        mov     %rax, %r13
        sys     SYS_mmap, $0, $4096, $1, $1, %r13, $1<<40
        mov     %rax, %r14
        sys     SYS_pwrite64, %r13, $text+7, $1, $1<<40

        sys     SYS_prctl, $38, $1                              // a filter that keeps munmap from the kernel
        sys     SYS_seccomp, $1, $0, $program
        sys     SYS_munmap, %r14, $4096
        sys     SYS_write, $1, %r14, $1
        sys     SYS_exit, $2

        .data
text:   .asciz  "format 2"
        .balign 8
from:   .quad   text, 7
to:     .quad   0, 7
program: .quad  4, filter
filter: .long   0x20, 0                                         // load the number
        .long   0x01000015, SYS_munmap                          // unless it is this, skip one
        .long   0x06, 0x00050000                                // return 0, as an error
        .long   0x06, 0x7fff0000                                // allow
        .section .note.GNU-stack, "", @progbits
