// A program that keeps its own data behind gs, as Wine and some sandboxes do.
#include <asm/prctl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "check.h"

enum { user_data_selector = 0x2b, skipped = 77 };

static long words[8] = {10, 11, 12, 13, 14, 15, 16, 17};

static void set_base(const void* base) { CHECK(syscall(SYS_arch_prctl, ARCH_SET_GS, base) == 0); }
static void* get_base(void) {
  uintptr_t base = 1;
  CHECK(syscall(SYS_arch_prctl, ARCH_GET_GS, &base) == 0);
  return (void*)base;
}
static long first_word(void) {
  long word = 0;
  __asm__ volatile("mov %%gs:0, %0" : "=r"(word) : : "memory");
  return word;
}
static long forty_two(void) { return 42; }

static void operands(void) {
  CHECK(get_base() == NULL);
  set_base(words);
  CHECK(get_base() == words);
  long got = 0;
  // Each register that the translator might borrow is an operand once.
  __asm__ volatile("mov %%gs:8(%1,%2,8), %0" : "=S"(got) : "D"(8L), "c"(2L) : "memory");
  CHECK(got == 14);
  __asm__ volatile("mov %%gs:(,%1,8), %0" : "=D"(got) : "S"(5L) : "memory");
  CHECK(got == 15);
  __asm__ volatile("mov %%gs:24(%k1), %0" : "=c"(got) : "r"(0x7fffffffffff0L | 0xfffffff0L) : "memory");
  CHECK(got == 11);
  __asm__ volatile("movabs %%gs:16, %%rax" : "=a"(got) : : "memory");
  CHECK(got == 12);
  __asm__ volatile("lea %%gs:16, %0" : "=r"(got));
  CHECK(got == 16);
  __asm__ volatile("lock addq $5, %%gs:56; pushq %%gs:56; popq %%gs:48" : : : "memory", "cc");
  CHECK(words[7] == 22 && words[6] == 22);

  long copy[2] = {0};
  long* to = copy;
  long from = 8;
  long count = 2;
  __asm__ volatile("rep movsq %%gs:(%%rsi), %%es:(%%rdi)" : "+D"(to), "+S"(from), "+c"(count) : : "memory");
  CHECK(copy[0] == 11 && copy[1] == 12);

  words[1] = (long)forty_two;
  __asm__ volatile("sub $128, %%rsp; call *%%gs:8; add $128, %%rsp" : "=a"(got) : : "memory", "cc");
  CHECK(got == 42);
  set_base((void*)16);
  __asm__ volatile("mov %%gs:words(%%rip), %0" : "=r"(got) : : "memory");
  CHECK(got == 12);
}

static sigjmp_buf after_fault;
static greg_t at_fault[NGREG];

static void on_fault(int signal, siginfo_t* info, void* context) {
  memcpy(at_fault, ((ucontext_t*)context)->uc_mcontext.gregs, sizeof at_fault);
  at_fault[REG_CR2] = (greg_t)info->si_addr;
  siglongjmp(after_fault, 1);
}

static void catch_faults(void) {
  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, NULL);
}

static void faults(void) {
  extern const char faulting_access[];
  catch_faults();
  set_base((void*)0x1000);
  if (sigsetjmp(after_fault, 1) == 0) {
    __asm__ volatile("nop; faulting_access: mov %%gs:8(%%rdx), %%rax" : : "d"(16L), "S"(1L), "D"(2L), "c"(3L) : "rax");
  }
  CHECK(at_fault[REG_RIP] == (greg_t)faulting_access && at_fault[REG_CR2] == 0x1018);
  CHECK(at_fault[REG_RSI] == 1 && at_fault[REG_RDI] == 2 && at_fault[REG_RCX] == 3);
}

static void instructions(void) {
  enum { has_fsgsbase = 2 };
  if ((getauxval(AT_HWCAP2) & has_fsgsbase) == 0) exit(skipped);
  uint64_t base = 0;
  __asm__ volatile("wrgsbase %0" : : "S"(&words[3]));
  CHECK(first_word() == 13 && get_base() == &words[3]);
  __asm__ volatile("wrgsbase %k1; rdgsbase %0" : "=r"(base) : "r"(0x1122334455667788L));
  CHECK(base == 0x55667788);
  // ptrace cannot set a base in the kernel's half, and this one must outlast a stop.
  __asm__ volatile("wrgsbase %0" : : "r"(-8L));
  signal(SIGUSR1, SIG_IGN);
  raise(SIGUSR1);
  __asm__ volatile("rdgsbase %0" : "=r"(base));
  CHECK(base == (uint64_t)-8);

  catch_faults();
  if (sigsetjmp(after_fault, 1) == 0) __asm__ volatile("wrgsbase %0" : : "r"(1UL << 62), "S"(7L));
  __asm__ volatile("rdgsbase %0" : "=r"(base));
  CHECK(at_fault[REG_RSI] == 7 && base == (uint64_t)-8);
}

static void selectors(void) {
  uint64_t selector = 1;
  set_base(words);
  __asm__ volatile("mov %%gs, %0" : "=r"(selector));
  CHECK(selector == 0);
  __asm__ volatile("mov %k0, %%gs" : : "r"(user_data_selector));
  CHECK(get_base() == NULL);
  __asm__ volatile("sub $128, %%rsp; push %%gs; pop %0; add $128, %%rsp" : "=r"(selector) : : "cc");
  CHECK((uint16_t)selector == user_data_selector);
  __asm__ volatile("sub $128, %%rsp; push $0; pop %%gs; mov %%gs, %0; add $128, %%rsp" : "=r"(selector) : : "cc");
  CHECK(selector == 0);
}

static volatile long seen_by_handler;
static void on_signal(int signal, siginfo_t* info, void* context) {
  seen_by_handler = first_word();
  set_base(&words[2]);
}

static void* in_thread(void* own) {
  CHECK(first_word() == 10);
  set_base(own);
  for (int i = 0; i < 100; ++i) CHECK(first_word() == *(long*)own);
  return NULL;
}

// Threads and children inherit the base. A handler sees it, and the kernel does not put it back afterwards.
static void tasks(void) {
  set_base(words);
  pthread_t threads[2];
  for (int i = 0; i < 2; ++i) pthread_create(&threads[i], NULL, in_thread, &words[i + 4]);
  for (int i = 0; i < 2; ++i) pthread_join(threads[i], NULL);
  const pid_t child = fork();
  if (child == 0) _exit((int)first_word());
  int status = 0;
  CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 10);
  sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO}, NULL);
  raise(SIGUSR1);
  CHECK(seen_by_handler == 10 && first_word() == 12);
}

static void vsyscall(void) {
  // A deterministic run leaves the page out of /proc/self/maps, so only a call shows whether it is there.
  catch_faults();
  if (sigsetjmp(after_fault, 1) != 0) exit(skipped);
  const time_t before = time(NULL);
  struct timeval now;
  CHECK(((int (*)(struct timeval*, void*))0xffffffffff600000)(&now, NULL) == 0);
  const time_t seconds = ((time_t (*)(time_t*))0xffffffffff600400)(NULL);
  CHECK(now.tv_sec >= before && seconds >= before && seconds <= now.tv_sec + 60);
  if (sigsetjmp(after_fault, 1) == 0) ((void (*)(void))0xffffffffff600010)();
  CHECK(at_fault[REG_RIP] == (greg_t)0xffffffffff600010);
}

int main(int argc, char** argv) {
  return run_scenario((struct scenario[]){{"operands", operands},
                                          {"faults", faults},
                                          {"instructions", instructions},
                                          {"selectors", selectors},
                                          {"tasks", tasks},
                                          {"vsyscall", vsyscall},
                                          {NULL}},
                      argv);
}
