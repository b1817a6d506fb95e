// A seed for the fuzzer, with many kinds of event in a small recording. One child crashes, another shares its parent's
// memory and exits, and then the parent is ended by a signal.
#include <sys/syscall.h>

        .macro  sys name, a=$0, b=$0
        mov     \a, %rdi
        mov     \b, %rsi
        mov     $\name, %eax
        syscall
        .endm

        .globl  _start
_start: sys     SYS_fork
        test    %eax, %eax
        jnz     1f
        ud2
1:      sys     SYS_wait4, $-1
        rdtsc
        sys     SYS_vfork
        test    %eax, %eax
        jnz     2f
        sys     SYS_exit, $3
2:      sys     SYS_getpid
        sys     SYS_kill, %rax, $15
        .section .note.GNU-stack, "", @progbits
