// "inspector attach|seize": a process that shares our memory stops two threads with ptrace, looks at them and lets them
// go. One spins, calling rare() 30 times at first, and the other sleeps in read. It prints what each request gave.
#include <elf.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rare.h"

static volatile int ids[2], finished, permitted;
static volatile long rounds;
static int gate[2], seizes;
static long word = 0x1234567890;
static long seen[2][9];

static void* spin(void* unused) {
  repeat(30);
  __asm__ volatile("mov $77, %%r15; mov %3, %0; 1: incq %1; cmpl $0, %2; je 1b"
                   : "=m"(ids[0]), "+m"(rounds)
                   : "m"(finished), "r"(gettid())
                   : "r15");
  return unused;
}

static void* sleep_in_read(void* unused) {
  char byte;
  ids[1] = gettid();
  REQUIRE(read(gate[0], &byte, 1) == 1);
  return unused;
}

static void look_at(int id, long* results, int spins) {
  struct user_regs_struct registers = {0}, again = {0};
  struct user_fpregs_struct floating = {0};
  struct iovec place = {&again, sizeof again};
  int status = 0;
  *results++ = ptrace(PTRACE_GETREGS, id, 0, &registers) < 0 ? errno : 0;
  *results++ =
      seizes ? ptrace(PTRACE_SEIZE, id, 0, 0) + ptrace(PTRACE_INTERRUPT, id, 0, 0) : ptrace(PTRACE_ATTACH, id, 0, 0);
  *results++ = waitpid(id, &status, __WALL) == id ? status : -1;
  *results++ = ptrace(PTRACE_ATTACH, id, 0, 0) < 0 ? errno : 0;
  const long rounds_at_stop = rounds;
  *results++ = ptrace(PTRACE_GETREGS, id, 0, &registers) + ptrace(PTRACE_GETREGSET, id, NT_PRSTATUS, &place) +
               ptrace(PTRACE_GETFPREGS, id, 0, &floating);
  *results++ = floating.mxcsr;
  *results++ = ptrace(PTRACE_PEEKDATA, id, &word, 0);
  usleep(20000);
  const int is_in_spin = registers.r15 == 77 && registers.rip - (unsigned long)spin < 200 && rounds == rounds_at_stop;
  *results++ = registers.rip == again.rip && registers.rsp != 0 && (!spins || is_in_spin);
  *results++ = ptrace(PTRACE_DETACH, id, 0, 0);
}

static int inspect(void* unused) {
  while (!permitted) sched_yield();
  for (int i = 0; i < 2; ++i) look_at(ids[i], seen[i], i == 0);
  return unused != NULL;
}

int main(int argc, char** argv) {
  static char stack[1 << 16];
  seizes = strcmp(argv[argc - 1], "seize") == 0;
  REQUIRE(pipe(gate) == 0);
  pthread_t threads[2];
  pthread_create(&threads[1], NULL, sleep_in_read, NULL);
  pthread_create(&threads[0], NULL, spin, NULL);
  while (ids[0] == 0 || ids[1] == 0) usleep(1000);
  const int inspector = clone(inspect, stack + sizeof stack, CLONE_VM | CLONE_FILES | CLONE_UNTRACED, NULL);
  prctl(PR_SET_PTRACER, inspector);
  permitted = 1;
  REQUIRE(waitpid(inspector, NULL, __WALL) == inspector);
  finished = 1;
  REQUIRE(write(gate[1], "", 1) == 1);
  for (int i = 0; i < 2; ++i) {
    pthread_join(threads[i], NULL);
    for (int j = 0; j < 9; ++j) printf("%lx%c", seen[i][j], j < 8 ? ' ' : '\n');
  }
}
