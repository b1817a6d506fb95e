// Functions that begin with each kind of instruction that cannot simply be copied elsewhere. main() calls each of
// them 10 times, and exits with 0 if all gave the right results.
#include <sys/syscall.h>
#include <unistd.h>

#include "rare.h"

#define FUNCTION(name, body)                                                                                   \
  __asm__(".text; .balign 16; .globl " #name "; .type " #name ", %function; " #name ": " body "; .size " #name \
          ", . - " #name)

long seven = 7;
OPAQUE long give_seven(void) { return 7; }
long (*pointer)(void) = give_seven;

#ifdef __x86_64__
FUNCTION(loads, "mov seven(%rip), %rax; ret");
FUNCTION(addresses, "lea seven(%rip), %rax; mov (%rax), %rax; ret");
FUNCTION(jumps, "jmp give_seven");
FUNCTION(calls, "call give_seven; ret");
FUNCTION(calls_register, "call *%rdi; ret");
FUNCTION(calls_memory, "call *pointer(%rip); ret");
FUNCTION(set_up_stack, "push %rdi; call calls_stack; pop %rdi; ret");
FUNCTION(calls_stack, "call *8(%rsp); ret");
FUNCTION(set_up_branch, "test %rdi, %rdi; jmp branches");
FUNCTION(branches, "je 1f; mov $7, %eax; ret; 1: mov $8, %eax; ret");
FUNCTION(returns, "ret");
FUNCTION(set_up_call, "mov %rdi, %rax; jmp enters_kernel");
FUNCTION(enters_kernel, "syscall; ret");
FUNCTION(loops, "1: dec %rdi; jne 1b; ret");
#else
FUNCTION(loads, "ldr x0, 1f; ret; 1: .quad 7");
FUNCTION(addresses, "adrp x0, seven; ldr x0, [x0, :lo12:seven]; ret");
FUNCTION(jumps, "b give_seven");
FUNCTION(calls, "mov x9, x30; b calls_memory");
FUNCTION(calls_memory, "bl 1f; ret x9; 1: mov x0, 7; ret");
FUNCTION(calls_register, "br x0");
FUNCTION(set_up_stack, "mov x9, x30; b calls_stack");
FUNCTION(calls_stack, "blr x0; ret x9");
FUNCTION(set_up_branch, "b branches");
FUNCTION(branches, "cbz x0, 1f; mov x0, 7; ret; 1: mov x0, 8; ret");
FUNCTION(returns, "ret");
FUNCTION(set_up_call, "mov x8, x0; b enters_kernel");
FUNCTION(enters_kernel, "svc 0; ret");
FUNCTION(loops, "1: subs x0, x0, 1; b.ne 1b; ret");
#endif

long loads(void), addresses(void), jumps(void), calls(void), calls_memory(void), calls_register(long (*)(void));
long set_up_stack(long (*)(void)), set_up_branch(long), returns(void), set_up_call(long), loops(long);

int main(void) {
  for (int i = 0; i < 10; ++i) {
    REQUIRE(loads() == 7 && addresses() == 7 && jumps() == 7 && calls() == 7);
#ifdef __x86_64__
    REQUIRE(calls_memory() == 7);
#endif
    REQUIRE(calls_register(give_seven) == 7 && set_up_stack(give_seven) == 7);
    REQUIRE(set_up_branch(i % 2) == 8 - i % 2);
    REQUIRE(set_up_call(SYS_getppid) > 0);
    returns();
    loops(i + 1);
  }
}
