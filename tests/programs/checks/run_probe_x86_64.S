// Writes out what the probe CHOSEN declares for a round, and runs it for a million rounds for each of argc.
#include "virt-checks/probes/probes_x86_64.S"

        .text
        .globl _start
_start: mov $SYS_write, %eax
        mov $1, %edi
        mov $CHOSEN, %esi
        mov $48, %edx
        syscall
        mov $arguments, %edi
        imul $1000000, (%rsp), %rax
        mov %rax, ROUNDS(%rdi)
        movq $SYS_getpid, START(%rdi)
        movq $SYS_getpid, STOP(%rdi)
        call CHOSEN + 48
        mov $SYS_exit, %eax
        xor %edi, %edi
        syscall

        .lcomm arguments, CPUS + 2 * CPU_SET_BYTES
