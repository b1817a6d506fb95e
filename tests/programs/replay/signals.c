// Takes signals in the way that the first argument names, and prints what it saw.
#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile long taken, work, mixed;
static int ends[2];
static sigjmp_buf escape;

static void on_timer(int signal) {
  mixed = mixed * 31 + work;
  if (++taken == 20) signal = write(ends[1], "!", 1);
}

static void on_fault(int signal) {
  ++taken;
  siglongjmp(escape, signal);
}

static void handle(int signal, void (*handler)(int), int flags) {
  sigaction(signal, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
}

static void set_timer(long microseconds) {
  setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL);
}

// Floating point and string instructions are under way when the signals come.
static void compute(void) {
  static char buffer[1 << 16];
  double sum = 0;
  for (; taken < 20; ++work) {
    sum += 1.0 / (work + 1);
    char* at = buffer;
    size_t size = work % 4096 == 0 ? sizeof buffer : 1;
    __asm__ volatile("rep stosb" : "+D"(at), "+c"(size) : "a"(work) : "memory");
  }
  set_timer(0);
  printf("%ld %ld %.17g\n", work, mixed, sum);
}

static void wait_for_byte(void) {
  long failures = 0;
  for (char byte; read(ends[0], &byte, 1) < 0 && errno == EINTR;) ++failures;
  set_timer(0);
  printf("%ld failures\n", failures);
}

static long descend(long depth) {
  volatile char frame[1000];
  frame[0] = ++work;
  return depth < 0 ? 0 : descend(depth + 1) + frame[0];
}

static void overflow(void) {
  sigaltstack(&(stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16}, NULL);
  handle(SIGSEGV, on_fault, SA_ONSTACK);
  if (!sigsetjmp(escape, 1)) descend(0);
  if (!sigsetjmp(escape, 1)) ((void (*volatile)(void))NULL)();
  printf("%ld faults after %ld calls\n", taken, work);
}

static void kill_child(void) {
  volatile long* shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const pid_t child = fork();
  if (child == 0) {
    for (;;) ++*shared;
  }
  while (*shared == 0) usleep(1000);
  kill(child, SIGKILL);
  int status;
  wait(&status);
  printf("%ld %d\n", *shared, WTERMSIG(status));
}

int main(int argc, char** argv) {
  if (argc < 2 || pipe(ends) != 0) return 2;
  const char* mode = argv[1];
  if (!strcmp(mode, "abort")) abort();
  if (!strcmp(mode, "overflow")) return overflow(), 0;
  if (!strcmp(mode, "kill")) return kill_child(), 0;
  handle(SIGALRM, on_timer, !strcmp(mode, "restart") ? SA_RESTART : 0);
  set_timer(1000);
  !strcmp(mode, "timer") ? compute() : wait_for_byte();
  return 0;
}
