// "accesses FORM" touches `target`, and the bytes next to it, by one form of instruction.
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>

#include "rare.h"

// Three pages, of which `target` is the 8 bytes at 4,096 + 256.
__asm__(
    ".bss; .balign 4096; .globl pages, target\n"
    "pages: .zero 4096 + 256\n"
    ".type target, @object; .size target, 8\n"
    "target: .zero 2 * 4096 - 256\n"
    ".text");
extern char pages[], target[];
#pragma GCC diagnostic ignored "-Warray-bounds"
char big[1 << 20];
long stack[1024];

#define RUN(text, ...) __asm__ volatile(text ::__VA_ARGS__ : "memory", "cc")
#define STRING(text, to, from, count)                                                                \
  do {                                                                                               \
    const char *destination = (to), *source = (from);                                                \
    long left = (count);                                                                             \
    __asm__ volatile(text : "+D"(destination), "+S"(source), "+c"(left) : "a"(7L) : "memory", "cc"); \
  } while (0)

// For each width, every offset from well before to just after: width + 7 of them overlap.
OPAQUE void widths(void) {
  for (char* at = target - 40; at < target + 16; ++at) {
    RUN("movb $1, (%0); movw $1, (%0); movl $1, (%0); movq $1, (%0); movups %%xmm0, (%0)", "r"(at));
  }
}

// Six writes, each of which also reads but for the last two, and two that only read.
OPAQUE void addressing(void) {
  RUN("incq target(%%rip)");
  RUN("lock addq $1, -64(%0, %1, 8)", "c"(target), "a"(8L));
  RUN("xchg %%rsi, (%0); xchg %%rsi, (%0)", "c"(target));
  RUN("pushq $1; popq (%0)", "r"(target));
  long base;
  __asm__("mov %%fs:0, %0" : "=r"(base));
  RUN("movb $1, %%fs:(%0, %1)", "c"(target - base - 1), "a"(1L));
  RUN("cmpb $0, 7(%0); pushq (%0); add $8, %%rsp", "r"(target));
  RUN("lea (%0), %0; prefetcht0 (%0); nopl (%0)", "r"(target));
}

// Four that write it and three that read it, one of which does both.
OPAQUE void strings(void) {
  STRING("rep stosb", target - 100, 0, 100);
  STRING("rep stosb", target - 100, 0, 101);
  STRING("rep stosb", target, 0, 0);
  STRING("std; rep stosq; cld", target + 80, 0, 10);
  STRING("std; rep stosq; cld", target + 80, 0, 11);
  STRING("rep movsb", target + 1, target, 4);
  STRING("movsq", target, big, 0);
  STRING("rep movsq", big, target - 800, 200);
  // These would reach it, but the first finds its byte before that.
  RUN("movb $7, (%0)", "r"(target - 200));
  STRING("repne scasb", target - 210, 0, -1);
  STRING("repe cmpsb", target - 150, target - 150, 200);
}

// Two of the four are in it.
OPAQUE void bits(void) {
  RUN("btsq %1, (%0)", "r"(target - 800), "r"(800L * 8 + 63));
  RUN("btsq %1, (%0)", "r"(target), "r"(64L));
  RUN("btrl %1, (%0)", "c"(target + 8), "r"(-1));
  RUN("btcw %1, (%0)", "r"(target), "c"((short)-1));
}

// One store for each element of the mask, of which two are in it.
OPAQUE void masks(void) {
  for (int element = 0; element < 8; ++element) {
    int mask[8] = {0};
    mask[element] = -1;
    RUN("vmovups (%1), %%ymm9; vmaskmovps %%ymm0, %%ymm9, (%0); vzeroupper", "r"(target - 12), "r"(mask));
  }
}

// Likewise, for each of 32 bytes: eight are in it.
__attribute__((target("avx512bw,avx512vl"))) OPAQUE void byte_masks(void) {
  for (int byte = 0; byte < 32; ++byte) {
    RUN("kmovd %1, %%k3; vmovdqu8 %%ymm0, (%0)%{%%k3%}", "r"(target - 12), "r"(1U << byte));
  }
}

// Of eight elements that start 12 bytes before it, the first N are stored: it is reached if N is 4 or more. Then, of
// bytes that start 12 before it, each one alone. Then the same bytes are read.
__attribute__((target("avx512bw,avx512vl"))) OPAQUE void other_masks(void) {
  for (int count = 0; count <= 8; ++count) {
    RUN("kmovd %1, %%k3; vpcompressd %%ymm0, (%0)%{%%k3%}", "r"(target - 12), "r"(0xff00U >> count & 0xff));
  }
  for (int byte = 0; byte < 16; ++byte) {
    char mask[16] = {0};
    mask[byte] = -1;
    RUN("movdqu (%1), %%xmm1; maskmovdqu %%xmm1, %%xmm0", "D"(target - 12), "r"(mask));
    RUN("kmovd %1, %%k3; vmovdqu8 (%0), %%xmm0%{%%k3%}", "r"(target - 12), "r"(1U << byte));
  }
}

// Each word of `pair` is changed along with the other, by a wide store and by a string, and then alone.
_Alignas(16) long pair[2];
OPAQUE void both_words(void) {
  RUN("pcmpeqd %%xmm0, %%xmm0; movups %%xmm0, (%0); movq $1, (%0); movq $2, 8(%0)", "r"(pair));
  STRING("rep stosb", (char*)pair, 0, sizeof pair);
  RUN("movq $3, (%0); movq $4, 8(%0)", "r"(pair));
}

OPAQUE void gather(void) {
  RUN("vpxor %%xmm1, %%xmm1, %%xmm1; vpcmpeqd %%xmm2, %%xmm2, %%xmm2; vpgatherdd %%xmm2, (%0, %%xmm1), %%xmm0",
      "r"(target));
}

// A push and a call write to `stack`, and a pop and a return read it.
OPAQUE void own_stack(void) { RUN("xchg %0, %%rsp; push %0; call 1f; jmp 2f; 1: ret; 2: pop %%rsp", "S"(stack + 512)); }

static void allow(int signal, siginfo_t* info, void* context) { mprotect(pages, 3 * 4096, PROT_READ | PROT_WRITE); }

// A store that is tried twice, and a string that faults before it gets there, and another after.
OPAQUE void faults(void) {
  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = allow, .sa_flags = SA_SIGINFO}, NULL);
  mprotect(pages + 4096, 4096, PROT_NONE);
  RUN("movq $1, (%0)", "r"(target));
  mprotect(pages + 4096, 4096, PROT_NONE);
  STRING("rep stosb", pages, 0, 2 * 4096);
  mprotect(pages + 2 * 4096, 4096, PROT_NONE);
  STRING("rep stosb", pages, 0, 3 * 4096);
}

OPAQUE void overrun(void) {
  mprotect(pages + 2 * 4096, 4096, PROT_NONE);
  STRING("rep stosb", pages, 0, 3 * 4096);
}

static volatile int alarms;
static void count_alarm(int signal) { ++alarms; }

// Strings and single stores until 200 signals have come. It prints the number of rounds.
OPAQUE void storm(void) {
  signal(SIGALRM, count_alarm);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 300}, {0, 300}}, NULL);
  long rounds = 0;
  for (; alarms < 200; ++rounds) {
    STRING("rep stosb", big, 0, rounds % 64 == 0 ? sizeof big : 1);
    RUN("incq (%0)", "r"(target));
  }
  setitimer(ITIMER_REAL, &(struct itimerval){}, NULL);
  REQUIRE(*(long*)target == rounds);
  printf("%ld\n", rounds);
}

// Each 64th byte of `big`.
OPAQUE void sweep(void) {
  for (size_t i = 0; i < sizeof big; i += 64) ((volatile char*)big)[i] = 1;
}

int main(int argc, char** argv) {
#define FORM(name) \
  if (strcmp(argv[1], #name) == 0) name()
  FORM(widths);
  FORM(addressing);
  FORM(strings);
  FORM(bits);
  FORM(masks);
  FORM(byte_masks);
  FORM(other_masks);
  FORM(both_words);
  FORM(gather);
  FORM(own_stack);
  FORM(faults);
  FORM(overrun);
  FORM(storm);
  FORM(sweep);
  return 0;
}
