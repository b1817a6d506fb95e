// Ways for signals to meet breakpoints. Each exits with 0 if the program saw nothing amiss.
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <unistd.h>

#include "rare.h"

static volatile int handled;
static sigjmp_buf escape;
static char* page;
static int ends[2];

static void handle(int signal, void (*handler)(int, siginfo_t*, void*)) {
  sigaction(signal, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_RESTART}, NULL);
}

static void set_timer(long microseconds) {
  setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL);
}

#define HANDLER(name) static void name(int signal, siginfo_t* info, void* context)

#ifdef __x86_64__
#define PC(context) ((ucontext_t*)(context))->uc_mcontext.gregs[REG_RIP]
#else
#define PC(context) ((ucontext_t*)(context))->uc_mcontext.pc
#endif

OPAQUE void detour(int value) { rare(value); }

// Like Go's scheduler, it sends an interrupted call elsewhere, to come back to the same instruction later.
HANDLER(divert) {
  if (PC(context) == (long)rare) PC(context) = (long)detour;
  ++handled;
}
HANDLER(call_rare) { repeat(1), ++handled; }
HANDLER(mend) { mprotect(page, 1, PROT_READ); }
HANDLER(flee) { siglongjmp(escape, 1); }
HANDLER(feed) {
  if (++handled == 3) REQUIRE(write(ends[1], "x", 1) == 1);
}

OPAQUE char peek(volatile char* address) { return *address; }

// 1,000 calls of rare() amid timer signals. It prints how often the handler ran. A periodic timer could starve it.
static void storm(void) {
  handle(SIGALRM, divert);
  for (int round = 0; round < 200; ++round) {
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 10 + 3 * round}}, NULL);
    repeat(5);
  }
  set_timer(0);
  printf("%d\n", handled);
}

// 10 calls of peek() that fault at once and are mended, then 10 that fault and are abandoned.
static void faults(void) {
  page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  printf("%p\n", page);
  for (volatile int i = 0; i < 20; ++i) {
    handle(SIGSEGV, i < 10 ? mend : flee);
    mprotect(page, 1, PROT_NONE);
    if (sigsetjmp(escape, 1) == 0) peek(page);
  }
}

// 6 calls of rare(): in 3 runs of its own SIGTRAP handler, and 3 times while it ignores that signal.
static void traps(void) {
  handle(SIGTRAP, call_rare);
  for (int i = 0; i < 3; ++i) raise(SIGTRAP);
  signal(SIGTRAP, SIG_IGN);
  for (int i = 0; i < 3; ++i) rare(i), raise(SIGTRAP);
  REQUIRE(handled == 3);
}

// Two calls of readv, the first of which signals interrupt and restart.
static void restart(void) {
  char byte = 0;
  struct iovec into = {&byte, 1};
  REQUIRE(pipe(ends) == 0);
  handle(SIGALRM, feed);
  set_timer(5000);
  REQUIRE(readv(ends[0], &into, 1) == 1);
  REQUIRE(write(ends[1], "x", 1) == 1 && readv(ends[0], &into, 1) == 1);
}

int main(int argc, char** argv) {
  if (strcmp(argv[1], "storm") == 0) storm();
  if (strcmp(argv[1], "faults") == 0) faults();
  if (strcmp(argv[1], "traps") == 0) traps();
  if (strcmp(argv[1], "restart") == 0) restart();
  if (strcmp(argv[1], "crash") == 0) repeat(10), peek(NULL);
}
