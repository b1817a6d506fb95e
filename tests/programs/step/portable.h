// Assembly macros that take the same number of instructions on x86-64 and AArch64. Each takes one, unless it says.
// clang-format off
#pragma once
#include <asm/unistd.h>

#ifdef __x86_64__
#define A0 %rdi
#define A1 %rsi
#define A2 %rdx
#define A3 %r10
#define RESULT %rax
#define KEPT %rbx
.macro set register, value; mov $\value, \register; .endm
.macro copy to, from; mov \from, \to; .endm
.macro load to, base, offset=0; mov \offset(\base), \to; .endm
.macro store from, base; mov \from, (\base); .endm
.macro plus register, value; add $\value, \register; .endm
.macro stack_top to; mov %rsp, \to; .endm
.macro sys number; mov $\number, %eax; syscall; .endm                      // two
.macro if_zero register, label; cmp $0, \register; je \label; .endm        // two
.macro count_down label; sub $1, KEPT; jne \label; .endm                   // two
.macro invoke label; call \label; .endm
#else
#define A0 x0
#define A1 x1
#define A2 x2
#define A3 x3
#define RESULT x0
#define KEPT x19
.macro set register, value; ldr \register, =\value; .endm
.macro copy to, from; mov \to, \from; .endm
.macro load to, base, offset=0; ldr \to, [\base, \offset]; .endm
.macro store from, base; str \from, [\base]; .endm
.macro plus register, value; add \register, \register, \value; .endm
.macro stack_top to; mov \to, sp; .endm
.macro sys number; mov x8, \number; svc 0; .endm
.macro if_zero register, label; cmp \register, 0; b.eq \label; .endm
.macro count_down label; subs KEPT, KEPT, 1; b.ne \label; .endm
.macro invoke label; bl \label; .endm
#endif

.macro function name; .globl \name; .type \name, %function; \name:; .endm

// 2 * rounds + 1.
.macro spin rounds; set KEPT, \rounds; 9: count_down 9b; .endm

// Six. The flags have SA_RESTORER added, and the restorer takes two.
.macro handle signal, handler, flags=0
        .data
        .balign 8
8:      .quad   \handler, \flags | 0x04000000, 7f, 0
        .text 1
7:      sys     __NR_rt_sigreturn
        .text
        set     A0, \signal
        set     A1, 8b
        set     A2, 0
        set     A3, 8
        sys     __NR_rt_sigaction
.endm
