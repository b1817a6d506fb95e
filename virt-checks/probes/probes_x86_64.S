// The probes for x86-64. pmu/counters/program.h describes how they are called, and probes.h what each is for.
//
// %rbp points to the arguments, and %r9 counts the rounds down.

#include <sys/syscall.h>

#include "virt-checks/probes/layout.inc"

// The counts are those of one round, END_OF_ROUND included, with its branch taken.
.macro PROBE name, instructions, conditional, unconditional, taken, calls=0, returns=0
        DECLARE \name, \instructions, \conditional, \unconditional, \taken, \calls, \returns
        push %rbp
        push %rbx
        mov %rdi, %rbp
        mov ROUNDS(%rbp), %r9
.endm

// Four instructions.
.macro CALL_AT offset
        mov \offset(%rbp), %rax
        mov \offset + 8(%rbp), %rdi
        mov \offset + 16(%rbp), %rsi
        syscall
.endm

.macro BODY
        CALL_AT START
1:
.endm

.macro END_OF_ROUND
        dec %r9
        jnz 1b
        CALL_AT STOP
.endm

.macro RETURN
        pop %rbx
        pop %rbp
        ret
.endm

// Eight instructions, seven of them branches that are not taken.
.macro SEVEN_UNTAKEN
        test %r9, %r9
        .rept 7
        jz 1b
        .endr
.endm

        BEGIN_PROBES

PROBE taken, instructions=2, conditional=1, unconditional=0, taken=1
        BODY
        END_OF_ROUND
        RETURN

PROBE not_taken, instructions=10, conditional=8, unconditional=0, taken=1
        BODY
        SEVEN_UNTAKEN
        END_OF_ROUND
        RETURN

PROBE mixed, instructions=10, conditional=4, unconditional=3, taken=5, calls=1, returns=1
        BODY
        test %r9, %r9
        jnz 2f
        ud2
2:      jz 3f
        jz 1b
        jmp 4f
3:      ud2
4:      call 5f
        cmovz %r9, %rax
        END_OF_ROUND
        RETURN
5:      ret

PROBE system_calls, instructions=12, conditional=8, unconditional=0, taken=1
        BODY
        mov $SYS_getppid, %eax
        syscall
        SEVEN_UNTAKEN
        END_OF_ROUND
        RETURN

PROBE page_faults, instructions=4, conditional=1, unconditional=0, taken=1
        mov PAGES(%rbp), %r8
        BODY
        movb $1, (%r8)
        add PAGE_BYTES(%rbp), %r8
        END_OF_ROUND
        RETURN

PROBE signals, instructions=9, conditional=1, unconditional=1, taken=2, returns=1
        lea SCRATCH(%rbp), %rsi
        lea 2f(%rip), %rax
        mov %rax, (%rsi)
        movq $HAS_RESTORER, 8(%rsi)
        lea 3f(%rip), %rax
        mov %rax, 16(%rsi)
        lea 32(%rsi), %rdx
        mov $PROBE_SIGNAL, %edi
        mov $8, %r10d
        mov $SYS_rt_sigaction, %eax
        syscall
        mov $SYS_gettid, %eax
        syscall
        mov %rax, %r8
        BODY
        mov %r8, %rdi
        mov $PROBE_SIGNAL, %esi
        mov $SYS_tkill, %eax
        syscall
        END_OF_ROUND
        mov %rdx, %rsi
        xor %edx, %edx
        mov $PROBE_SIGNAL, %edi
        mov $SYS_rt_sigaction, %eax
        syscall
        RETURN
2:      ret
3:      mov $SYS_rt_sigreturn, %eax
        syscall

PROBE sleeps, instructions=6, conditional=1, unconditional=0, taken=1
        movq $20000, SCRATCH + 8(%rbp)
        BODY
        lea SCRATCH(%rbp), %rdi
        xor %esi, %esi
        mov $SYS_nanosleep, %eax
        syscall
        END_OF_ROUND
        RETURN

PROBE migrations, instructions=16, conditional=8, unconditional=0, taken=1
        xor %r8d, %r8d
        BODY
        xor %edi, %edi
        mov $CPU_SET_BYTES, %esi
        lea CPUS(%rbp, %r8), %rdx
        mov $SYS_sched_setaffinity, %eax
        syscall
        xor $CPU_SET_BYTES, %r8
        SEVEN_UNTAKEN
        END_OF_ROUND
        RETURN

PROBE locked, instructions=5, conditional=2, unconditional=0, taken=1
        BODY
        lock addq $1, SHARED(%rbp)
        test %r9, %r9
        jz 1b
        END_OF_ROUND
        RETURN

PROBE rep, instructions=7, conditional=1, unconditional=0, taken=1
        BODY
        lea SCRATCH(%rbp), %rdi
        mov $40, %ecx
        rep stosb
        mov %rdi, %rsi
        rep movsb  // of no bytes
        END_OF_ROUND
        RETURN

PROBE cpuid, instructions=8, conditional=2, unconditional=0, taken=1
        BODY
        xor %eax, %eax
        cpuid
        test %r9, %r9
        jz 1b
        mov $1, %eax
        cpuid
        END_OF_ROUND
        RETURN

// Without their 0x0f, the first three would be conditional jumps.
PROBE vector, instructions=6, conditional=1, unconditional=0, taken=1
        BODY
        pcmpeqb %xmm0, %xmm1
        pshufd $0, %xmm1, %xmm2
        movd %xmm2, %eax
        paddb %xmm2, %xmm0
        END_OF_ROUND
        RETURN

// From the ninth round on, each load overflows the register stack.
PROBE x87, instructions=5, conditional=1, unconditional=0, taken=1
        BODY
        fld1
        fwait
        fnclex
        END_OF_ROUND
        fninit
        RETURN

        END_PROBES
