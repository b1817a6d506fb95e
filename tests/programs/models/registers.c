// Uses r9, r10 and r11, which the models keep for themselves, in each way that could lose their values.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

static long words[8] = {11, 22, 33, 44, 55, 66, 77, 88};
static long* page;
static volatile sig_atomic_t alarms, wrong;
static int ends[2];

// Runs the code with 1, 2 and 3 in those registers and `pointer` in rbx, and prints what they have afterwards.
#define SHOW(name, pointer, code)                                                                    \
  do {                                                                                               \
    long seen[3];                                                                                    \
    __asm__ volatile("lea -128(%%rsp), %%rsp; mov $1, %%r9; mov $2, %%r10; mov $3, %%r11;" code      \
                     "; mov %%r9, (%0); mov %%r10, 8(%0); mov %%r11, 16(%0); lea 128(%%rsp), %%rsp"  \
                     :                                                                               \
                     : "r"(seen), "b"(pointer)                                                       \
                     : "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "memory", "cc"); \
    printf("%s %ld %ld %ld\n", name, seen[0], seen[1], seen[2]);                                     \
  } while (0)

// It makes a check overwrite both scratch registers.
#define ACCESS "; mov %%rax, -200(%%rsp);"

static void on_fault(int number, siginfo_t* info, void* context) {
  greg_t* const registers = ((ucontext_t*)context)->uc_mcontext.gregs;
  printf("handler %lld %lld %lld\n", registers[REG_R9], registers[REG_R10], registers[REG_R11]);
  registers[REG_R10] += 100;
  mprotect(page, 4096, PROT_READ | PROT_WRITE);
}

extern const char spin[], spun[];

static void on_alarm(int number, siginfo_t* info, void* context) {
  const greg_t* const registers = ((ucontext_t*)context)->uc_mcontext.gregs;
  if (registers[REG_RIP] < (greg_t)spin || registers[REG_RIP] >= (greg_t)spun) return;
  wrong += registers[REG_R9] != 1 || registers[REG_R10] != 2 || registers[REG_R11] != 3;
  ++alarms;
}

// Ends the read that it has interrupted, which the kernel then restarts.
static void on_wait(int number) { wrong += write(ends[1], "x", 1) != 1; }

static void handle(int number, void (*handler)(int, siginfo_t*, void*)) {
  sigaction(number, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO}, NULL);
}

__attribute__((noipa)) long sixth(long a, long b, long c, long d, long e, long f) { return f; }

static void instructions(void) {
  SHOW("addresses", words,
       "add %%rbx, %%r11; mov -3(%%r11, %%r10, 8), %%r10; mov %%rbx, %%r11;"
       "add (%%r11, %%r9, 8), %%r10; mov (%%r11), %%r11; mov (%%rbx, %%r9, 8), %%r9");
  SHOW("parts", words, ACCESS "mov $9, %%r9b" ACCESS "mov 8(%%rbx), %%r10w" ACCESS "sete %%r11b");
  SHOW("unchanged", words,
       "xor %%eax, %%eax; cmovne (%%rbx), %%r9" ACCESS "bsf %%rax, %%r10" ACCESS "bsr %%rax, %%r11");
  SHOW("exchanges", words, "xchg %%r9, %%r11" ACCESS "xadd %%r10, %%r9; xchg %%r11, 56(%%rbx); bswap %%r10d");
  SHOW("stack", words, "push %%r9; push %%r10; push %%r11; pop %%r10; pop %%r9; pop %%r11");
  SHOW("vectors", words, "movq %%r11, %%xmm0" ACCESS "movq %%xmm0, %%r9; cvttsd2si %%xmm0, %%r10");
  SHOW("jumps", words,
       "lea 1f(%%rip), %%r11; jmp *%%r11; 1: lea 2f(%%rip), %%r10; jmp *%%r10;"
       "2: lea 3f(%%rip), %%rax; mov %%rax, 48(%%rbx); lea 40(%%rbx), %%r11; call *(%%r11, %%r9, 8);"
       "3: pop %%rcx; sub %%rbx, %%r11; sub %%rax, %%r10");
  SHOW("loops", words,
       "mov $5, %%ecx; stc; 1: adc $0, %%r9; stc; loop 1b; adc $0, %%r10; stc; jrcxz 2f; clc; 2: adc $0, %%r11");
  SHOW("conditions", words, "cmp %%r10, %%r9; jg 1f; jl 2f; 1: inc %%r9; 2: adc %%r10, %%r11");
}

static void faults(void) {
  page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  handle(SIGSEGV, on_fault);
  SHOW("load", page, ACCESS "mov (%%rbx), %%r9");
  mprotect(page, 4096, PROT_NONE);
  SHOW("load of the stamp's", page, "inc %%r11" ACCESS "mov (%%rbx), %%r11");
  mprotect(page, 4096, PROT_NONE);
  SHOW("store", page, "mov %%r11, (%%rbx)" ACCESS "add (%%rbx), %%r9");
}

static void system_calls(void) {
  // mmap has its flags in r10, and fails unless the offset in r9 is that of a page. The flags come back in r11.
  SHOW("mmap", words,
       "mov $9, %%eax; xor %%edi, %%edi; mov $4096, %%esi; mov $3, %%edx; mov $0x22, %%r10d; mov $-1, %%r8;"
       "xor %%r9d, %%r9d" ACCESS "syscall" ACCESS "mov (%%rax), %%rax; and $0x202, %%r11");
  fflush(stdout);
  const pid_t parent = getpid();
  SHOW("fork", words,
       "mov $57, %%eax" ACCESS
       "syscall; and $0x202, %%r11; test %%eax, %%eax; jz 1f;"
       "mov %%eax, %%edi; xor %%esi, %%esi; xor %%edx, %%edx; xor %%r10d, %%r10d; mov $61, %%eax; syscall;"
       "and $0x202, %%r11; 1:");
  if (getpid() != parent) exit(0);
}

static void signals(void) {
  wrong += pipe(ends);
  signal(SIGALRM, on_wait);
  ualarm(20000, 0);
  SHOW("restart", ends,
       "xor %%eax, %%eax; mov (%%rbx), %%edi; lea -8(%%rsp), %%rsi; mov $1, %%edx; syscall; mov %%rax, %%r11");
  handle(SIGALRM, on_alarm);
  ualarm(500, 500);
  SHOW("interrupted", &alarms,
       "spin: push %%r11; push %%r9; add $0, %%r11; pop %%r9; pop %%r11" ACCESS
       "add $0, %%r10;"
       "cmpl $100, (%%rbx); jl spin; spun:");
  ualarm(0, 0);
}

int main(int argc, char** argv) {
  instructions();
  faults();
  system_calls();
  for (long i = 0; i < 10; ++i) wrong += sixth(0, 0, 0, 0, 0, i) != i;
  if (argc > 1) signals();
  return wrong;
}
