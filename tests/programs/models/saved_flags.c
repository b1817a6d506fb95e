// Flags that stay live across several accesses, one of which faults. The handler and the program must both see them.
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { status_flags = 0x8d5 };
static long* page;
static long in_handler;

static void allow(int number, siginfo_t* info, void* context) {
  in_handler = ((ucontext_t*)context)->uc_mcontext.gregs[REG_EFL] & status_flags;
  mprotect(page, 4096, PROT_READ | PROT_WRITE);
}

int main(void) {
  page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = allow, .sa_flags = SA_SIGINFO}, NULL);
  const long values[] = {0, 1, -1, 0x7fffffffffffffff};
  for (int i = 0; i < 4; ++i) {
    long word = 0, sum = values[i], flags;
    mprotect(page, 4096, PROT_NONE);
    __asm__ volatile(
        "lea -128(%%rsp), %%rsp; add $1, %0; mov %0, (%2); mov %0, (%3); mov (%2), %%r8; pushfq; pop %1;"
        "lea 128(%%rsp), %%rsp"
        : "+&r"(sum), "=&r"(flags)
        : "r"(&word), "a"(page)
        : "r8", "memory", "cc");
    printf("%lx %lx %ld\n", in_handler, flags & status_flags, *page);
  }
}
