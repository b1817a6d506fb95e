// Steps itself through a few instructions with the trap flag, and prints where each trap found it.
#include <signal.h>
#include <stdio.h>
#include <ucontext.h>

extern char stepped[];
long stepping(void);

__asm__(
    ".text\n"
    ".globl stepping, stepped, calls, leaf\n"
    ".type stepping, @function; .type calls, @function; .type leaf, @function\n"
    "stepping: pushf; popf; nop; mov $39, %eax; syscall\n"  // a popf that sets nothing must change nothing
    "  pushf; orq $0x100, (%rsp); popf\n"
    "stepped: nop; call calls; pushf; pop %rax; and $0x100, %eax\n"
    "  pushf; andq $~0x100, (%rsp); popf; nop; ret\n"
    "calls: call leaf; ret\n"
    ".size calls, . - calls\n"
    "leaf: nop; ret\n"
    ".size leaf, . - leaf\n");

static long places[64];
static volatile int traps;

static void on_trap(int signal, siginfo_t* info, void* context) {
  const long pc = ((ucontext_t*)context)->uc_mcontext.gregs[REG_RIP];
  const int is_sound = signal == SIGTRAP && info->si_code == TRAP_TRACE && (long)info->si_addr == pc;
  places[traps++ % 64] = is_sound ? pc - (long)stepped : -1;
}

int main(void) {
  sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
  printf("flag %ld:", stepping());
  for (int i = 0; i < traps && i < 64; ++i) printf(" %ld", places[i]);
  puts("");
}
