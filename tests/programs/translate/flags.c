// Programs that turn on the CPU's alignment check or single-stepping, and one that changes its flags with iretq.
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "check.h"

// Generated code, as the JVM probes the CPU with. It makes no unaligned access, and returns the flags that it ran with.
__asm__(
    "probe: pushf; pushf; xorl $0x40000, (%rsp); popf; pushf; pop %rax\n"
    "test %rax, %rax; jnz 1f; nop; 1: call 2f; popf; ret\n"
    "2: mov %rax, %rcx; mov %rax, %rdx; mov %rax, %rsi; ret\n"
    "probe_end:");
extern const char probe[], probe_end[];

static void alignment_check(void) {
  char* const code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code + 1, probe, probe_end - probe);
  CHECK((((long (*)(void))(code + 1))() >> 18 & 1) == 1);
  CHECK((((long (*)(void))probe)() >> 18 & 1) == 1);
}

// Every kind of instruction that the translator treats apart.
__asm__(
    "stepped: pushf; orl $0x100, (%rsp); popf\n"
    "jmp 1f; 1: jmp 2f; 2: mov $2, %ecx\n"
    "3: call 5f; lea 5f(%rip), %rax; call *%rax; dec %ecx; jnz 3b\n"
    "mov $110, %eax; syscall; nop\n"
    "lea -64(%rsp), %rdi; mov $3, %ecx; rep stosb\n"
    "mov %gs:(%rsp), %rax; mov %gs, %eax; rdtsc\n"
    "lea 4f(%rip), %rax; jmp *%rax\n"
    "4: pushf; andl $~0x100, (%rsp); popf; nop\n"
    "5: ret");
extern void stepped(void);

static long places[100];
static size_t traps;

static void on_trap(int signal, siginfo_t* info, void* context) {
  const greg_t pc = ((ucontext_t*)context)->uc_mcontext.gregs[REG_RIP];
  CHECK(info->si_code == TRAP_TRACE && (greg_t)info->si_addr == pc && traps < 100);
  places[traps++] = pc - (greg_t)stepped;
}

// It prints where each trap was, which a native run must agree on.
static void trap_flag(void) {
  sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
  stepped();
  stepped();
  CHECK(traps > 50);
  for (size_t i = 0; i < traps; ++i) printf("%ld ", places[i]);
}

// The supervisor steps a thread over this instruction, and that would make the kernel forget what to do on SIGTRAP.
static void ignored_trap(void) {
  signal(SIGTRAP, SIG_IGN);
  __asm__ volatile("mov %%gs, %%eax" : : : "rax");
  raise(SIGTRAP);
  CHECK(signal(SIGTRAP, SIG_DFL) == SIG_IGN);
}

static void interrupt_return(void) {
  unsigned char carry = 0;
  __asm__ volatile(
      "sub $128, %%rsp; mov %%rsp, %%rdx; mov %%ss, %%eax; push %%rax; push %%rdx; stc; pushf; clc\n"
      "mov %%cs, %%eax; push %%rax; lea 1f(%%rip), %%rax; push %%rax; iretq; ud2\n"
      "1: setc %0; add $128, %%rsp"
      : "=r"(carry)
      :
      : "rax", "rdx", "cc");
  CHECK(carry == 1);
}

int main(int argc, char** argv) {
  return run_scenario((struct scenario[]){{"alignment_check", alignment_check},
                                          {"trap_flag", trap_flag},
                                          {"ignored_trap", ignored_trap},
                                          {"interrupt_return", interrupt_return},
                                          {NULL}},
                      argv);
}
